//go:build browser

package web_test

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/tenantd/api"
)

// browser is a Chromium with a profile of its own.
type browser struct {
	*platform
	ctx context.Context
	// allowed is the one URL outside the console that it may ask for.
	allowed *atomic.Value
}

// browser fails the test on any request to another origin, and on any error in a page,
// such as a breach of the content security policy.
func (p *platform) browser() browser {
	t := p.t
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true))
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, cancel := chromedp.NewContext(allocator)
	var watchers sync.WaitGroup
	t.Cleanup(func() {
		_ = chromedp.Cancel(ctx) // stop kills one that does not close
		cancel()
		stop()
		watchers.Wait()
	})
	if err := chromedp.Do(ctx); err != nil {
		t.Fatalf("start Chromium, which has to be installed: %v", err)
	}
	b := browser{p, ctx, new(atomic.Value)}
	if p.provider != nil {
		b.allowed.Store(p.provider.AuthorizationEndpoint())
	}
	messages, requests := chromedp.Console(ctx), chromedp.Events(ctx, network.RequestWillBeSent)
	watchers.Go(func() {
		for message, err := range messages {
			// Chromium's hints are debug messages, a refusal is an answer, and a poll is cut short when its page is left.
			if err == nil && message.Type != chromedp.ConsoleDebug && !strings.Contains(message.Text, "with a status of 4") && !strings.HasPrefix(message.Text, "htmx:") {
				t.Errorf("a page logged: %s", message.Text)
			}
		}
	})
	watchers.Go(func() {
		for event, err := range requests {
			if err != nil {
				return
			}
			if asked, _, _ := strings.Cut(event.Request.URL, "?"); !strings.HasPrefix(asked, p.url+"/") && asked != b.allowed.Load() && asked != "data:," {
				t.Errorf("a page asked for %s", asked)
			}
		}
	})
	b.emulate(1280, "light")
	return b
}

func run[T any](b browser, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, 90*time.Second)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	devtest.Check(b.t, err)
	return result
}

func (b browser) emulate(width int64, scheme string) {
	b.t.Helper()
	run(b, chromedp.EmulateViewport(width, 800))
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
	devtest.Check(b.t, err)
}

func (b browser) open(path string) {
	b.t.Helper()
	run(b, chromedp.Navigate(b.url+path))
}

// await polls an expression, across changes of page.
func (b browser) await(expression string) {
	b.t.Helper()
	devtest.EventuallyWithin(b.t, 90*time.Second, func() error {
		ctx, cancel := context.WithTimeout(b.ctx, 10*time.Second)
		defer cancel()
		text, err := chromedp.Run(ctx, chromedp.Evaluate[string](`document.readyState === "complete" && (`+expression+`) ? "" : "not in: " + document.body.innerText`))
		if text != "" {
			err = fmt.Errorf("%s: %s", expression, text)
		}
		return err
	})
}

func (b browser) sees(text string) {
	b.t.Helper()
	b.await(fmt.Sprintf("document.body.innerText.includes(%q)", text))
}

// tabTo presses Tab until the focus is on the control with a text, or on the input with a label.
func (b browser) tabTo(text string) {
	b.t.Helper()
	is := func(control string) string {
		return fmt.Sprintf("((c) => !c.disabled && (c.labels?.[0] ?? c).textContent.trim() === %q)(%s)", text, control)
	}
	b.await(`[...document.querySelectorAll("a, button, input, select")].some((control) => ` + is("control") + `)`)
	for range 200 {
		if run(b, chromedp.Evaluate[bool](is("document.activeElement"))) {
			return
		}
		run(b, chromedp.KeyEvent("\t"))
	}
	b.t.Fatalf("the keyboard does not reach %q", text)
}

// press follows a link or sends a form, by keyboard, and waits for the next page.
func (b browser) press(text string) {
	b.t.Helper()
	b.tabTo(text)
	run(b, chromedp.Evaluate[bool]("window.left = true"))
	run(b, chromedp.KeyEvent("\r"))
	b.await("!window.left")
}

// fill replaces an input's text, which Tab selects.
func (b browser) fill(label, text string) {
	b.t.Helper()
	b.tabTo(label)
	run(b, chromedp.KeyEvent(text))
}

func (b browser) credential() api.IssuedCredential {
	b.t.Helper()
	address, err := url.Parse(run(b, chromedp.Text(chromedp.ID("url"))))
	devtest.Check(b.t, err)
	devtest.Equal(b.t, "gateway", address.Scheme+"://"+address.Host, "redis://"+b.Gateways[0].Addr)
	secret, _ := address.User.Password()
	return api.IssuedCredential{Credential: api.Credential{Username: address.User.Username()}, Secret: secret}
}
