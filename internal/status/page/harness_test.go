//go:build browser

package page

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/vipsmith/vipsmith/internal/status"
)

var screenshots = flag.String("screenshots", "", "a directory for pictures of what the tests see")

// chromium is shared by the tests, as it takes longer to start than they take to run.
var chromium struct {
	once sync.Once
	ctx  context.Context
	stop func()
	err  error
}

func TestMain(m *testing.M) {
	m.Run()
	if chromium.stop != nil {
		chromium.stop()
	}
}

func startChromium(t *testing.T) context.Context {
	t.Helper()
	program, err := exec.LookPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium"))
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatalf("%v: install chromium, or name it in CHROMIUM", err)
	} else if err != nil {
		t.Skipf("%v: install chromium, or name it in CHROMIUM", err)
	}
	chromium.once.Do(func() {
		options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU,
			chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
			chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
		allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
		chromium.ctx, _ = chromedp.NewContext(allocator)
		chromium.stop = func() {
			_ = chromedp.Cancel(chromium.ctx) // if it will not close, it is killed
			release()
		}
		chromium.err = chromedp.Do(chromium.ctx)
	})
	must(t, chromium.err)
	return chromium.ctx
}

// prefix makes every test prove that the page works behind a proxy's path.
const prefix = "/gateways/gw-a1"

// tab is the page of one stand-in agent. Its test fails on any complaint in the
// console, and on any request that leaves the prefix.
type tab struct {
	t      *testing.T
	ctx    context.Context
	agent  *standIn
	server *httptest.Server
	// obstacle, while it is set, sees each request first, and says whether it may pass.
	obstacle atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]

	mutex      sync.Mutex
	complaints []string
}

func newTab(t *testing.T, report *status.Status) *tab {
	t.Helper()
	ctx, closeTab := chromedp.NewContext(startChromium(t))
	b := &tab{t: t, ctx: ctx, agent: &standIn{report: report}}
	handler := http.StripPrefix(prefix, handlerAt(pace{refresh: 200 * time.Millisecond, traffic: 300 * time.Millisecond}, b.agent))
	b.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if mayPass := b.obstacle.Load(); mayPass == nil || (*mayPass)(w, r) {
			handler.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(func() {
		closeTab()
		b.server.Close()
		b.mutex.Lock()
		defer b.mutex.Unlock()
		expect(t, "the browser's complaints", strings.Join(b.complaints, "\n"), "")
	})
	must(t, chromedp.Listen(ctx, b.note))
	b.resize(1280, 900)
	b.prefer("light")
	return b
}

func (b *tab) note(event any) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	switch event := event.(type) {
	case *network.EventRequestWillBeSent:
		if !strings.HasPrefix(strings.Replace(event.Request.URL, credentials, "", 1), b.server.URL+prefix+"/") {
			b.complaints = append(b.complaints, "a request to "+event.Request.URL)
		}
	case *log.EventEntryAdded:
		if event.Entry.Source != "network" || b.obstacle.Load() == nil {
			b.complaints = append(b.complaints, event.Entry.Text+" "+event.Entry.URL)
		}
	case *runtime.EventConsoleAPICalled:
		b.complaints = append(b.complaints, fmt.Sprint("console.", event.Type))
	case *runtime.EventExceptionThrown:
		b.complaints = append(b.complaints, event.ExceptionDetails.Text+" "+event.ExceptionDetails.Exception.Description)
	}
}

const credentials = "operator:s3cret@"

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, time.Minute)
	defer cancel()
	must(b.t, chromedp.Do(ctx, steps...))
}

func (b *tab) visit(query string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.server.URL + prefix + "/" + query))
	b.awaitShown(".verdict")
}

// search goes to the filter by its shortcut. KeyEvent would type the slash even if the page prevents that.
func (b *tab) search(words string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: "/", Text: "/"})
	must(b.t, err)
	b.do(chromedp.KeyEvent(words))
}

func (b *tab) resize(width, height int64) {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(width, height))
}

func (b *tab) prefer(scheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
	must(b.t, err)
}

// eval returns what a script gives, as a string.
func (b *tab) eval(script string) string {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("(async () => String(await ("+script+")))()", chromedp.EvalAwaitPromise))
	must(b.t, err)
	return result
}

func (b *tab) eventually(script, want string, holds func(got, want string) bool) {
	b.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		got := b.eval(script)
		if holds(got, want) {
			return
		}
		if time.Now().After(deadline) {
			b.t.Fatalf("%s gives %q, want %q; the page says:\n%s", script, got, want, b.eval("document.body.innerText"))
		}
	}
}

func (b *tab) await(script, want string) {
	b.t.Helper()
	b.eventually(script, want, func(got, want string) bool { return got == want })
}

func (b *tab) awaitShown(selector string) {
	b.t.Helper()
	b.await(fmt.Sprintf("document.querySelector(%q)?.checkVisibility()", selector), "true")
}

func (b *tab) awaitText(selector string, pieces ...string) {
	b.t.Helper()
	for _, piece := range pieces {
		b.eventually(fmt.Sprintf(`document.querySelector(%q)?.textContent.replaceAll("\u00a0", " ")`, selector), piece, strings.Contains)
	}
}

func (b *tab) awaitServices(want string) {
	b.t.Helper()
	b.await(`[...document.querySelectorAll(".toggle")].map((name) => name.textContent + (name.ariaExpanded === "true" ? "*" : "")).join(" ")`, want)
}

func (b *tab) expectNoSidewaysScroll() {
	b.t.Helper()
	expect(b.t, "pixels of sideways scroll", b.eval("document.documentElement.scrollWidth - document.documentElement.clientWidth"), "0")
}

func (b *tab) photograph(name string) {
	b.t.Helper()
	if *screenshots != "" {
		b.savePicture(filepath.Join(*screenshots, name+".png"), chromedp.FullScreenshot(100))
	}
}

func (b *tab) savePicture(path string, capture chromedp.Action[[]byte]) {
	b.t.Helper()
	picture, err := chromedp.Run(b.ctx, capture)
	must(b.t, err)
	must(b.t, os.WriteFile(path, picture, 0o644))
}
