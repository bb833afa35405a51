package keepalived

import (
	"cmp"
	"encoding/hex"
	"maps"
	"math"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
	"github.com/vipsmith/vipsmith/topology"
)

// checkSettings is what a virtual server hands down to its real servers, and those to their checks.
type checkSettings struct {
	interval, timeout time.Duration
	// retries is negative while each type's own default applies.
	retries    int64
	retryDelay *statement
	host       *statement
}

var defaultCheckSettings = checkSettings{interval: time.Minute, timeout: 5 * time.Second, retries: -1}

func (p checkSettings) overriddenBy(s *statement) checkSettings {
	if alpha := s.last("alpha"); !alpha.isOn(true) {
		alpha.ignore("a backend always starts down")
	}
	spellings := []string{"retry"}
	if s.keyword() == "HTTP_GET" || s.keyword() == "SSL_GET" {
		spellings = append(spellings, "nb_get_retry")
	}
	return checkSettings{
		interval: s.last("delay_loop").timer(p.interval), timeout: s.last("connect_timeout").timer(p.timeout),
		retries:    s.last(spellings...).number(p.retries, 0, math.MaxInt32),
		retryDelay: cmp.Or(s.last("delay_before_retry"), p.retryDelay), host: cmp.Or(s.last("virtualhost"), p.host),
	}
}

type checker struct {
	kind    string
	retries int64
	// retryDelay is zero for the interval.
	retryDelay time.Duration
	// read converts the settings of this type alone, and says whether the check can work.
	read func(*statement, checkSettings, *topology.Check) bool
}

var checkers = map[string]checker{
	"TCP_CHECK":  {"tcp", 1, time.Second, nil},
	"PING_CHECK": {"ping", 1, time.Second, nil},
	"HTTP_GET":   {"http", 1, 3 * time.Second, readHTTP},
	"SSL_GET":    {"https", 1, 3 * time.Second, readHTTP},
	"SMTP_CHECK": {"tcp", 1, time.Second, readSMTP},
	"DNS_CHECK":  {"dns", 3, 0, readDNS},
	"UDP_CHECK":  {"udp", 1, time.Second, readUDP},
	"MISC_CHECK": {"exec", 0, time.Second, readMisc},
}

func usesPort(kind string) bool { return kind != "ping" && kind != "exec" }

// readCheck returns the first of a real server's checks that can be converted.
func readCheck(server *statement, address netip.AddrPort, inherited checkSettings) *topology.Check {
	var check *topology.Check
	for _, s := range server.blocks(slices.Collect(maps.Keys(checkers))...) {
		if check != nil {
			s.lose("a backend has one check, and the server's first is kept")
		} else {
			check = checkers[s.keyword()].convert(s, address, inherited.overriddenBy(s))
		}
	}
	return check
}

func (c checker) convert(s *statement, address netip.AddrPort, p checkSettings) *topology.Check {
	const maxFailures = 1000
	if p.retries < 0 {
		p.retries = c.retries
	}
	check := &topology.Check{
		Type: c.kind, Interval: topology.Duration(p.interval), Timeout: topology.Duration(p.timeout),
		Rise: 1, Fall: int(min(p.retries+1, maxFailures)),
	}
	const soonest = 10 * time.Millisecond
	if delay := max(p.retryDelay.delay(cmp.Or(c.retryDelay, p.interval)), soonest); p.retries > 0 && delay != p.interval {
		check.RetryDelay = topology.Duration(delay)
	}
	if usesPort(c.kind) {
		check.Port = uint16(s.last("connect_port").number(int64(address.Port()), 1, math.MaxUint16))
	}
	if target := s.last("connect_ip"); target != nil {
		if other, ok := target.address(1); ok && other != address.Addr() {
			target.lose("a probe goes to the backend's own address")
		}
	}
	if c.read != nil && !c.read(s, p, check) {
		return nil
	}
	return check
}

func readSMTP(s *statement, _ checkSettings, check *topology.Check) bool {
	check.Expect = "^220"
	s.report.Losef(s.at, "SMTP_CHECK: the probe waits for the greeting, and sends no HELO")
	return true
}

func readDNS(s *statement, _ checkSettings, check *topology.Check) bool {
	check.Query = cmp.Or(s.last("name").word(1), ".")
	ours := "A"
	if check.Query == "." {
		ours = "SOA"
	}
	if setting := s.last("type"); !strings.EqualFold(cmp.Or(setting.word(1), "SOA"), ours) {
		s.report.Losef(cmp.Or(setting, s).at, "DNS_CHECK: the probe asks for the %s record of this name", ours)
	}
	return true
}

func readMisc(s *statement, p checkSettings, check *topology.Check) bool {
	check.Timeout = topology.Duration(s.last("misc_timeout").timer(p.interval))
	program := s.last("misc_path")
	arguments := program.quotedArguments()
	if len(arguments) > 0 {
		var variables map[string]string
		variables, check.Command = draft.CutEnvironment(splitQuoted(arguments[0]))
		check.Port = (&script{variables: variables}).port()
	}
	if len(check.Command) == 0 || check.Command[0] == "" {
		s.ignore("it has no misc_path, so keepalived leaves it out too")
		return false
	}
	if len(arguments) > 1 {
		program.lose("keepalived passes on only the arguments inside the quotes, so the others are left out")
	}
	s.report.Warnf(program.at, "this check fails unless its program lies in the agent's --check-dir")
	return true
}

func readUDP(s *statement, _ checkSettings, check *topology.Check) bool {
	if payload := s.last("payload"); payload != nil {
		if text, ok := readHex(payload); ok {
			check.Send = text
		} else {
			s.lose("a probe can send only text, and the backend might not answer anything else")
			return false
		}
	}
	if reply := s.last("require_reply"); reply != nil {
		text, ok := readHex(reply)
		check.Expect = "^" + regexp.QuoteMeta(text)
		if !ok {
			reply.lose("only text can be expected, so any reply passes")
		}
	}
	return true
}

// readHex fails for bytes that a CUE string cannot hold.
func readHex(s *statement) (string, bool) {
	var digits strings.Builder
	for _, word := range s.wordsFrom(1) {
		if last := len(word) - 1; len(word)%2 == 1 {
			word = word[:last] + "0" + word[last:]
		}
		digits.WriteString(word)
	}
	raw, err := hex.DecodeString(digits.String())
	if err != nil || !utf8.Valid(raw) {
		return "", false
	}
	return string(raw), true
}

func readHTTP(s *statement, p checkSettings, check *topology.Check) bool {
	urls := s.blocks("url")
	if len(urls) == 0 {
		s.ignore("it has no url, so keepalived leaves it out too")
		return false
	}
	first := readURL(urls[0], p)
	check.Path, check.Host, check.Status, check.Expect, check.Digest = first.Path, first.Host, first.Status, first.Expect, first.Digest
	check.Insecure = check.Type == "https"
	for _, url := range urls[1:] {
		request := readURL(url, p)
		if request.Host == "" && first.Host != "" {
			url.report.Losef(url.at, "url: it has no virtualhost, so it gets that of the first")
		}
		check.Requests = append(check.Requests, request)
	}
	return true
}

var md5Digest = regexp.MustCompile(`^[0-9A-Fa-f]{32}$`)

func readURL(url *statement, p checkSettings) topology.Request {
	path := url.last("path")
	request := topology.Request{
		Path: strings.ReplaceAll(cmp.Or(path.word(1), "/"), " ", "%20"), Host: cmp.Or(url.last("virtualhost"), p.host).word(1),
		Status: readStatuses(url.all("status_code")), Expect: readPattern(url),
	}
	if !strings.HasPrefix(request.Path, "/") {
		request.Path = "/" + request.Path
		path.lose(`a path starts with "/", so one is added`)
	}
	if digest := url.last("digest"); md5Digest.MatchString(digest.word(1)) {
		request.Digest = strings.ToLower(digest.word(1))
	} else if digest != nil {
		digest.skipInvalid("32 hexadecimal digits")
	}
	return request
}

// readStatuses gives nil for the default, which is any 2xx.
func readStatuses(settings []*statement) []int {
	const minStatus, maxStatus = 100, 599
	accepted := map[int]bool{}
	for _, s := range settings {
		for _, word := range s.wordsFrom(1) {
			first, last, _ := strings.Cut(word, "-")
			from, _ := strconv.Atoi(first)
			to, _ := strconv.Atoi(cmp.Or(last, first))
			if from < minStatus || to > maxStatus || from > to {
				s.lose("%s is not a status or a range of them", draft.Quote(word))
				continue
			}
			for status := from; status <= to; status++ {
				accepted[status] = true
			}
		}
	}
	statuses := slices.Sorted(maps.Keys(accepted))
	if len(statuses) == 100 && statuses[0] == 200 && statuses[99] == 299 {
		return nil
	}
	return statuses
}

var patternFlags = map[string]string{"caseless": "(?i)", "dotall": "(?s)", "multiline": "(?m)", "ungreedy": "(?U)"}

func readPattern(url *statement) string {
	setting := url.last("regex")
	arguments := setting.quotedArguments()
	if len(arguments) == 0 {
		return ""
	}
	pattern := arguments[0]
	if negation := url.last("regex_no_match"); negation != nil {
		negation.lose("a body can only be required to match, so the regex of line %d is left out", setting.at.Line)
		return ""
	}
	for _, options := range url.all("regex_options") {
		for _, option := range options.wordsFrom(1) {
			pattern = patternFlags[option] + pattern
			if patternFlags[option] == "" {
				options.lose("RE2 has no option %s", draft.Quote(option))
			}
		}
	}
	if _, err := regexp.Compile(pattern); err != nil {
		setting.lose("RE2 cannot read it (%v), so any body passes", err)
		return ""
	}
	return pattern
}
