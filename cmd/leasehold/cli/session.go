package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/alecthomas/kong"

	"example.com/leasehold/internal/rest"
	"example.com/leasehold/internal/secretfile"
	"example.com/leasehold/internal/tlsfiles"
	"example.com/leasehold/tenantd/service"
)

// connection holds the flags that every noun has.
type connection struct {
	API       string `env:"LEASEHOLD_API" default:"http://127.0.0.1:8080" placeholder:"URL" help:"Where tenantd is (default: ${default})."`
	Token     string `env:"LEASEHOLD_TOKEN" placeholder:"TOKEN" help:"API token. Prefer the variable: other users can read a command line."`
	TokenFile string `env:"LEASEHOLD_TOKEN_FILE" placeholder:"FILE" help:"Holds the same."`
	APICA     string `env:"LEASEHOLD_API_CA" name:"api-ca" placeholder:"FILE" help:"Authorities that sign tenantd's certificate. The default is the system's."`
	JSON      bool   `help:"Print JSON, as the API gives it."`

	RetryKey   string `placeholder:"TEXT" help:"Make a create safe to repeat: for a day, the same text gives the first result again."`
	IfRevision string `placeholder:"REVISION" help:"Update or delete only while the object has this revision, as show gives it."`
}

// session is one run of a command.
type session struct {
	client rest.Client
	out    io.Writer
	json   bool
}

// AfterApply is called by kong, for the chosen noun only.
func (c *connection) AfterApply(parsed *kong.Context) error {
	return parsed.BindToProvider(func() (*session, error) { return c.open(parsed.Stdout) })
}

func (c *connection) open(out io.Writer) (*session, error) {
	address := strings.TrimRight(strings.TrimSpace(c.API), "/")
	base, err := url.Parse(address)
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Host == "" || base.User != nil || strings.ContainsAny(address, "?#") {
		return nil, errors.New("LEASEHOLD_API (or --api) must be a URL such as https://tenantd.example.com:8080")
	}
	client := rest.Client{URL: address, RetryKey: c.RetryKey, Revision: strings.Trim(c.IfRevision, `" `)}
	token := secretfile.Setting{Flag: "token", Value: c.Token, File: c.TokenFile}
	if client.Token, err = token.Required("it is an API token, such as the one that `leasehold dev` prints"); err != nil {
		return nil, err
	}
	if client.Transport, err = tlsfiles.Transport(c.APICA, slog.Default()); err != nil {
		return nil, fmt.Errorf("--api-ca: %w", err)
	}
	return &session{client, out, c.JSON}, nil
}

// call sends body and decodes the answer. Either may be nil.
func (s *session) call(ctx context.Context, method, path string, body, answer any) error {
	if err := s.client.Do(ctx, method, path, body, answer); err != nil {
		if method == http.MethodGet && errors.Is(err, context.Canceled) {
			return errors.New("interrupted")
		}
		return explain(err, s.client.URL)
	}
	return nil
}

// show sends a request, and prints the object in its answer.
func show[T any](ctx context.Context, s *session, method, path string, body any, describe func(T) []table) error {
	var answer T
	if err := s.call(ctx, method, path, body, &answer); err != nil {
		return err
	}
	return s.print(answer, describe(answer)...)
}

// fetchAll returns every page of a list as one.
func fetchAll[T any](ctx context.Context, s *session, path string, filter url.Values) ([]T, error) {
	query := url.Values{"limit": {strconv.Itoa(service.MaxPageSize)}}
	maps.Copy(query, filter)
	for all := []T{}; ; {
		var page service.Page[T]
		if err := s.call(ctx, http.MethodGet, path+"?"+query.Encode(), nil, &page); err != nil {
			return nil, err
		}
		if all = append(all, page.Items...); page.Next == "" {
			return all, nil
		}
		query.Set("cursor", page.Next)
	}
}

// list prints every page of a list as one, with a row for each item.
func list[T any](ctx context.Context, s *session, path string, filter url.Values, header row, summarize func(T) row) error {
	items, err := fetchAll[T](ctx, s, path, filter)
	if err != nil {
		return err
	}
	return s.print(service.Page[T]{Items: items}, tabulate(header, items, summarize))
}

func tabulate[T any](header row, items []T, summarize func(T) row) table {
	rows := table{header}
	for _, item := range items {
		rows = append(rows, summarize(item))
	}
	return rows
}

// listWhole prints the list in one answer.
func listWhole[T any](ctx context.Context, s *session, path string, header row, summarize func(T) row) error {
	return show(ctx, s, http.MethodGet, path, nil, func(page service.Page[T]) []table {
		return []table{tabulate(header, page.Items, summarize)}
	})
}

// remove sends a DELETE whose answer has no body, and says what it did.
func (s *session) remove(ctx context.Context, path, done string) error {
	if err := s.call(ctx, http.MethodDelete, path, nil, nil); err != nil || s.json {
		return err
	}
	return s.print(nil, sentence(done))
}

// errNoChange keeps an update without flags from looking like a success.
var errNoChange = errors.New("nothing to change; --help lists the flags")
