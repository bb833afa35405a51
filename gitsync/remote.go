package gitsync

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
)

// The programs on a server.
const (
	uploadPack  = "git-upload-pack"
	receivePack = "git-receive-pack"
)

func accessFor(program string) string {
	if program == receivePack {
		return "push to"
	}
	return "read"
}

// A session is one conversation with one of them. It ends with its context,
// whatever it is waiting for. go-git's SSH transport is not used because
// its handshake ignores the context.
type session interface {
	// advertisement connects, and returns the stream that lists the refs.
	advertisement(ctx context.Context) (io.Reader, error)
	// exchange sends the one request, and returns the stream that answers it.
	exchange(ctx context.Context, request []byte) (io.Reader, error)
	// secrets lists what must not be repeated if the server echoes it.
	secrets() []string
	close()
}

// A remote is a repository on a server, read through a cache.
type remote struct {
	newSession func(program string) session
	cache      *cache
}

func newRemote(location location, options Options) (origin, error) {
	r := &remote{cache: newCache(options.CacheDir, location.String())}
	if location.scheme == "ssh" {
		key := &sshKeyFile{path: options.SSHKeyFile}
		r.newSession = func(program string) session {
			return &sshSession{program: program, location: location, options: options, key: key}
		}
		return r, checkSSH(location, options)
	}
	r.newSession = func(program string) session {
		return &httpSession{program: program, location: location, options: options}
	}
	return r, checkHTTP(location, options)
}

func (r *remote) close() error { return r.cache.close() }

func (r *remote) connect(ctx context.Context, renew bool) (view, error) {
	if err := r.cache.prepare(); err != nil {
		return nil, err
	}
	v, err := r.start(ctx, uploadPack)
	if err != nil {
		return nil, err
	}
	v.renew = renew
	return v, nil
}

func (r *remote) start(ctx context.Context, program string) (*remoteView, error) {
	v := &remoteView{cache: r.cache, session: r.newSession(program)}
	v.ctx, v.cancel = context.WithCancel(ctx)

	stream, err := v.session.advertisement(v.ctx)
	if err == nil {
		v.refs, err = readAdvertisement(stream)
	}
	if err != nil {
		defer v.close()
		return nil, v.explain(err)
	}
	return v, nil
}

type remoteView struct {
	ctx     context.Context
	cancel  context.CancelFunc
	cache   *cache
	session session
	refs    *packp.AdvRefs
	renew   bool
}

func (v *remoteView) close() {
	v.session.close()
	v.cancel()
}

func (v *remoteView) history() history {
	shallow := map[plumbing.Hash]bool{}
	for _, hash := range slices.Concat(v.refs.Shallows, hashesOf(v.cache.manifest.Shallow)) {
		shallow[hash] = true
	}
	return history{objects: v.cache.objects, shallow: shallow}
}

func (v *remoteView) lookup(name string) (plumbing.Hash, error) {
	if branch, ok := strings.CutPrefix(name, "refs/remotes/origin/"); ok && branch != "HEAD" {
		name = "refs/heads/" + branch
	}
	if (name == "HEAD" || name == "refs/remotes/origin/HEAD") && v.refs.Head != nil {
		return *v.refs.Head, nil
	}
	return v.refs.References[name], nil
}

func (v *remoteView) head() string {
	for _, link := range v.refs.Capabilities.Get(capability.SymRef) {
		if name, isHead := strings.CutPrefix(link, "HEAD:"); isHead {
			return name
		}
	}
	// Some servers do not say, and git too then goes by the commit.
	names, _ := v.list(branchPrefix)
	names = slices.DeleteFunc(names, func(name string) bool {
		return v.refs.Head == nil || v.refs.References[name] != *v.refs.Head || strings.HasPrefix(name, branchPrefix+wavePrefix)
	})
	for _, usual := range []string{branchPrefix + "main", branchPrefix + "master"} {
		if slices.Contains(names, usual) {
			return usual
		}
	}
	if len(names) == 0 {
		return ""
	}
	return slices.Min(names)
}

func (v *remoteView) list(folder string) (names []string, _ error) {
	for name := range v.refs.References {
		if strings.HasPrefix(name, folder) {
			names = append(names, name)
		}
	}
	return names, nil
}

func (v *remoteView) obtain(hashes ...plumbing.Hash) error {
	return v.download(slices.Compact(hashes), keptCommits)
}

func (v *remoteView) deepen() error {
	if len(v.cache.manifest.Shallow) == 0 || len(v.refs.Shallows) > 0 {
		return nil
	}
	// The first download into an empty cache has no limit.
	v.cache.damaged.Store(true)
	return errorOf(errDamagedCache, "the git cache lacks the older history: the next fetch replaces it")
}

func (v *remoteView) obtainAll() error {
	var wants []plumbing.Hash
	for name, hash := range v.refs.References {
		if ref := plumbing.ReferenceName(name); ref.IsBranch() || ref.IsTag() {
			wants = append(wants, hash)
		}
	}
	// The commit that is sought may lie at any depth.
	return v.download(wants, 0)
}

func (v *remoteView) download(wants []plumbing.Hash, depthOfRenewal int) error {
	missing := slices.DeleteFunc(slices.Clone(wants), v.cache.objects.hasPacked)
	if len(missing) == 0 {
		return nil
	}
	request := packRequest{wants: wants}
	full := v.renew && v.cache.startRenewal()
	if !full {
		request = packRequest{wants: missing, haves: v.cache.tips(), shallow: hashesOf(v.cache.manifest.Shallow)}
	} else if v.refs.Capabilities.Supports(capability.Shallow) {
		request.depth = depthOfRenewal
	}
	encoded, err := request.encode(v.refs)
	if err != nil {
		return err
	}
	response, err := v.session.exchange(v.ctx, encoded)
	if err != nil {
		return v.explain(err)
	}
	pack, shallow, err := request.readResponse(response, v.refs)
	if err != nil {
		return v.explain(err)
	}
	if err := v.cache.add(v.ctx, pack, request.wants, shallow, full); err != nil {
		return v.explain(err)
	}
	return nil
}

// explain is the one way out for errors that may quote the server. Those that
// nobody has classified come from the network.
func (v *remoteView) explain(err error) error {
	if interruption := v.ctx.Err(); interruption != nil {
		return errorOf(errors.Join(ErrUnavailable, interruption), "%v", context.Cause(v.ctx))
	}
	message := err.Error()
	for _, secret := range v.session.secrets() {
		if pattern, err := regexp.Compile("(?i)" + regexp.QuoteMeta(secret)); err == nil {
			message = pattern.ReplaceAllLiteralString(message, "[redacted]")
		} else {
			message = strings.ReplaceAll(message, secret, "[redacted]")
		}
	}
	message = fmt.Sprintf("%.600s", printable(message))
	if errors.Is(err, errPermanent) {
		return errorOf(errPermanent, "%s", message)
	}
	return errorOf(ErrUnavailable, "%s: try again later", message)
}

// dial returns a connection that is closed when the context ends.
func dial(ctx context.Context, address string) (net.Conn, error) {
	connection, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = connection.Close() })
	return connection, nil
}
