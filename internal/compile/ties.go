package compile

import (
	"cmp"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/vipsmith/vipsmith/alloc"
	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/topology"
)

// A member is a service in one directory, or a line of the lock.
type member struct {
	// name is the service's, or the whole line.
	name string
	// in is nil for a line.
	in   *evaluation
	keys []uint64
}

// ties finds the members that have a key. Keys are hashes, and one that collides only ties too much.
type ties map[uint64][]*member

// A tieScope rewrites a member's words. A nil one leaves them.
type tieScope func(words []string) []string

func (s tieScope) of(words []string) []string {
	if s == nil {
		return words
	}
	return s(words)
}

// vridsByCluster keeps a VRID from tying the services of different clusters, which share no gateway.
func vridsByCluster(fleet *topology.Topology) tieScope {
	clusters := map[string][]string{}
	for _, pool := range fleet.Pools {
		for _, service := range pool.Services {
			clusters["service "+service.Name] = append(clusters["service "+service.Name], pool.Cluster)
		}
	}
	return func(words []string) (scoped []string) {
		own := map[string]bool{}
		for _, word := range words {
			for _, cluster := range clusters[word] {
				own[cluster] = true
			}
		}
		for _, word := range words {
			if !strings.HasPrefix(word, "vrid ") {
				scoped = append(scoped, word)
				continue
			}
			for cluster := range own {
				scoped = append(scoped, word+" "+cluster)
			}
		}
		return scoped
	}
}

var tieSeed = maphash.MakeSeed()

func (t ties) add(name string, in *evaluation, words []string) *member {
	m := &member{name: name, in: in, keys: make([]uint64, len(words))}
	for i, word := range words {
		m.keys[i] = maphash.String(tieSeed, word)
		t[m.keys[i]] = append(t[m.keys[i]], m)
	}
	return m
}

// addServices gives up on far more pins than a valid topology has.
func (t ties) addServices(root *topology.Node, in *evaluation, scope tieScope) (added []*member, ok bool) {
	room := topology.MaxNodes
	for _, service := range cmp.Or(root.Field("services"), &topology.Node{}).Children {
		added = append(added, t.add(service.Name, in, scope.of(topology.Ties(service))))
		if room -= len(added[len(added)-1].keys); room < 0 {
			return nil, false
		}
	}
	return added, true
}

func (t ties) addLock(lock []byte, scope tieScope) map[string]*member {
	lines := map[string]*member{}
	for line := range strings.Lines(string(lock)) {
		if words, isWhole := alloc.TiesOf(line); words != nil || !isWhole {
			lines[line] = t.add(line, nil, scope.of(words))
		}
	}
	return lines
}

func (t ties) remove(gone map[*member]bool) {
	swept := map[uint64]bool{}
	for m := range gone {
		for _, key := range m.keys {
			if !swept[key] {
				swept[key], t[key] = true, slices.DeleteFunc(t[key], func(other *member) bool { return gone[other] })
			}
			if len(t[key]) == 0 {
				delete(t, key)
			}
		}
	}
}

// closure returns some members, with all that a chain of ties in any of the indexes joins to them.
func closure(start []*member, indexes ...ties) map[*member]bool {
	found, visited := model.SetOf(start), map[uint64]bool{}
	for queue := slices.Clone(start); len(queue) > 0; queue = queue[1:] {
		for _, key := range queue[0].keys {
			for i := 0; !visited[key] && i < len(indexes); i++ {
				for _, m := range indexes[i][key] {
					if !found[m] {
						found[m], queue = true, append(queue, m)
					}
				}
			}
			visited[key] = true
		}
	}
	return found
}
