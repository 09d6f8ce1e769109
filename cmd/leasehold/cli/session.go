package cli

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/url"
	"strings"

	"github.com/alecthomas/kong"

	"example.com/leasehold/internal/secretfile"
	"example.com/leasehold/internal/tlsfiles"
	"example.com/leasehold/tenantd/api"
)

// connection holds the flags that every noun has.
type connection struct {
	API       string `env:"LEASEHOLD_API" default:"http://127.0.0.1:8080" placeholder:"URL" help:"Where tenantd is (default: ${default})."`
	Token     string `env:"LEASEHOLD_TOKEN" placeholder:"TOKEN" help:"API token. Prefer the variable: other users can read a command line."`
	TokenFile string `env:"LEASEHOLD_TOKEN_FILE" placeholder:"FILE" help:"File that holds the token."`
	APICA     string `env:"LEASEHOLD_API_CA" name:"api-ca" placeholder:"FILE" help:"Authorities that sign tenantd's certificate. The default is the system's."`
	JSON      bool   `help:"Print JSON, as the API gives it."`

	RetryKey   string `placeholder:"TEXT" help:"Make a create safe to repeat: for a day, the same text gives the first result again."`
	IfRevision string `placeholder:"REVISION" help:"Update or delete only while the object has this revision, as show gives it."`
}

// session is one run of a command.
type session struct {
	client api.Client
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
	client := api.Client{URL: address}.WithRetryKey(c.RetryKey).IfRevision(strings.Trim(c.IfRevision, `" `))
	token := secretfile.Setting{Flag: "token", Value: c.Token, File: c.TokenFile}
	if client.Token, err = token.Required("it is an API token, such as the one that `leasehold dev` prints"); err != nil {
		return nil, err
	}
	if client.Transport, err = tlsfiles.Transport(c.APICA, slog.Default()); err != nil {
		return nil, fmt.Errorf("--api-ca: %w", err)
	}
	return &session{client, out, c.JSON}, nil
}

// show prints the answer to a request, or explains its error.
func show[T any](s *session, answer T, err error, describe func(T) []table) error {
	if err != nil {
		return s.explain(err)
	}
	return s.print(answer, describe(answer)...)
}

// showList is show for the items of every page of a list. It prints them as one page.
func showList[T any](s *session, items []T, err error, header row, summarize func(T) row) error {
	return show(s, api.Page[T]{Items: items}, err, pageRows(header, summarize))
}

// pageRows describes a page by a row for each item.
func pageRows[T any](header row, summarize func(T) row) func(api.Page[T]) []table {
	return func(page api.Page[T]) []table { return []table{tabulate(header, page.Items, summarize)} }
}

func tabulate[T any](header row, items []T, summarize func(T) row) table {
	rows := table{header}
	for _, item := range items {
		rows = append(rows, summarize(item))
	}
	return rows
}

// confirm is show for a request whose answer has no body. It says what was done.
func (s *session) confirm(err error, done string) error {
	if err != nil {
		return s.explain(err)
	}
	if s.json {
		return nil
	}
	return s.print(nil, sentence(done))
}

// errNoChange keeps an update without flags from looking like a success.
var errNoChange = errors.New("nothing to change; --help lists the flags")
