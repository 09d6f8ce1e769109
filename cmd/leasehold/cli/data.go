package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/alecthomas/kong"

	"example.com/leasehold/cmd/leasehold/transfer"
	"example.com/leasehold/tenantd/api"
)

const (
	// renewEvery lets a transfer outlast a minute without tenantd.
	renewEvery = 10 * time.Second
	// transferCallTimeout bounds the calls that an interruption must not cut short.
	transferCallTimeout = 15 * time.Second
	sourcePassword      = "LEASEHOLD_SOURCE_PASSWORD"
)

type dataCommand struct {
	connection
	Export exportData `cmd:"" help:"Write a tenant's keys to an RDB file, which Valkey can load."`
	Import importData `cmd:"" help:"Copy keys into a tenant, from an RDB file or a running Redis or Valkey."`
}

// transferFlags are those of both verbs.
type transferFlags struct {
	ofTenant
	Gateway         string `env:"LEASEHOLD_GATEWAY" placeholder:"URL" help:"Where the tenant's gateways are from here, such as redis://127.0.0.1:6380. The default is its pool's URL."`
	GatewayCA       string `env:"LEASEHOLD_GATEWAY_CA" name:"gateway-ca" predictor:"file" placeholder:"FILE" help:"Authorities that sign the gateways' certificate. The default is the system's."`
	RatePercent     int    `default:"50" placeholder:"N" help:"The part of the tenant's rate quotas to use, from 1 to 100 (default: ${default})."`
	SkipUnsupported bool   `help:"Leave out the keys that cannot be copied, such as a module's, instead of failing."`
}

// Validate is called by kong.
func (f *transferFlags) Validate() error {
	if f.RatePercent < 1 || f.RatePercent > 100 {
		return errors.New("--rate-percent must be from 1 to 100")
	}
	return nil
}

type exportData struct {
	transferFlags
	File string `arg:"" predictor:"file" help:"The file to write. One that exists is replaced once the new one is complete."`
}

func (c *exportData) Run(ctx context.Context, s *session, parsed *kong.Context) error {
	var job transfer.Job
	request := api.NewTransfer{Kind: api.TransferExport, Location: fileLocation(c.File)}
	if err := c.run(ctx, s, parsed, request, &job, func(ctx context.Context) error { return job.Export(ctx, c.File) }); err != nil {
		return fmt.Errorf("%w\nNothing was written to %s.", err, c.File) //nolint:staticcheck // The second line is a sentence.
	}
	return s.printReport(job.Report, fmt.Sprintf("Exported %s of tenant %s to %s.", copiedText(job.Report), c.Tenant, c.File))
}

type importData struct {
	transferFlags
	Source        string `arg:"" predictor:"file" help:"An RDB file, - for standard input, or redis://USER@HOST:PORT (rediss:// for TLS). A URL that ends in /N copies only that database."`
	Replace       bool   `help:"Overwrite keys that the tenant has. Without this they are kept."`
	AllowEviction bool   `help:"Go on at the memory quota, where the tenant evicts its own keys and imported ones."`
	PasswordFile  string `predictor:"file" placeholder:"FILE" help:"File with the source's password, or - for standard input. LEASEHOLD_SOURCE_PASSWORD can hold it instead."`
	SourceCA      string `name:"source-ca" predictor:"file" placeholder:"FILE" help:"Authorities that sign the source's certificate. The default is the system's."`
}

func (c *importData) Run(ctx context.Context, s *session, parsed *kong.Context) error {
	job := transfer.Job{Replace: c.Replace, AllowEviction: c.AllowEviction}
	request := api.NewTransfer{Kind: api.TransferImport, Replace: c.Replace, AllowEviction: c.AllowEviction}
	var work func(context.Context) error
	if strings.Contains(c.Source, "://") {
		source, err := c.server()
		if err != nil {
			return err
		}
		request.Location, work = source.URL(), func(ctx context.Context) error { return job.ImportServer(ctx, source) }
	} else {
		file, err := c.file()
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }() // It was only read.
		request.Location, work = fileLocation(c.Source), func(ctx context.Context) error { return job.ImportFile(ctx, file) }
	}
	if err := c.run(ctx, s, parsed, request, &job, work); err != nil {
		state := "No key is known to have been imported."
		if job.Report.Keys > 0 {
			state = fmt.Sprintf("The tenant keeps the %s imported so far. Run the command again to copy the rest.", copiedText(job.Report))
		}
		return fmt.Errorf("%w\n%s", err, state)
	}
	return s.printReport(job.Report, fmt.Sprintf("Imported %s into tenant %s.", copiedText(job.Report), c.Tenant))
}

func (c *importData) server() (*transfer.Server, error) {
	source, err := transfer.ParseServer(transfer.AsSource, c.Source, c.SourceCA)
	if err != nil {
		return nil, err
	}
	switch user := source.User(); {
	case c.PasswordFile == "":
		user.Password = cmp.Or(user.Password, os.Getenv(sourcePassword))
	case user.Password != "":
		return nil, errors.New("the URL has a password and --password-file is given; keep one")
	default:
		user.Password, err = readPassword(c.PasswordFile)
	}
	return source, err
}

func (c *importData) file() (*os.File, error) {
	file := os.Stdin
	if c.Source != "-" {
		var err error
		if file, err = os.Open(c.Source); err != nil && strings.ContainsAny(c.Source, ":@") {
			// It may be a mistyped URL, with a password.
			return nil, fmt.Errorf("the source is not a URL that starts with redis:// or rediss://, and cannot be opened as a file: %w", errors.Unwrap(err))
		} else if err != nil {
			return nil, err
		}
	}
	if info, err := file.Stat(); err == nil && (info.IsDir() || info.Mode()&os.ModeCharDevice != 0) {
		return nil, errors.Join(fmt.Errorf("%s is a folder, a terminal or a device; name an RDB file, or pipe one in", file.Name()), file.Close())
	}
	return file, nil
}

// fileLocation is what the audit log says of a file.
func fileLocation(path string) string {
	return fmt.Sprintf("%.255s", printable(filepath.Base(path)))
}

// run does a job's work under a transfer, which it renews meanwhile and ends whatever happens.
func (f *transferFlags) run(ctx context.Context, s *session, parsed *kong.Context, request api.NewTransfer, job *transfer.Job, work func(context.Context) error) (err error) {
	s.client = s.client.WithRetryKey("") // A retry key would give the credential of a transfer that has ended.
	tenant := string(f.Tenant)
	starting, cancel := context.WithTimeout(context.WithoutCancel(ctx), transferCallTimeout)
	defer cancel()
	started, err := s.client.StartTransfer(starting, tenant, request)
	if err != nil {
		return s.explain(err)
	}
	working, stop := context.WithCancelCause(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() { stop(s.keepRenewing(working, tenant, started.ID)) })

	progress := newProgressLine(parsed.Stderr)
	job.Tenant, job.RatePercent, job.SkipUnsupported, job.Show = started.Tenant, f.RatePercent, f.SkipUnsupported, progress.show
	if job.Gateway, err = transfer.ParseServer(transfer.AsGateway, cmp.Or(f.Gateway, started.Credential.URL), f.GatewayCA); err == nil {
		job.Gateway.User().Name, job.Gateway.User().Password = started.Credential.Username, started.Credential.Secret
		err = work(working)
	}
	progress.clear()
	result := api.TransferResult{Outcome: api.TransferDone, Keys: job.Report.Keys, Bytes: job.Report.Bytes}
	if err != nil && ctx.Err() != nil {
		result.Outcome, err = api.TransferInterrupted, errors.New("interrupted")
	} else if err != nil {
		result.Outcome, err = api.TransferFailed, cmp.Or(context.Cause(working), err)
	}
	stop(nil)
	renewing.Wait()
	ending, cancel := context.WithTimeout(context.WithoutCancel(ctx), transferCallTimeout)
	defer cancel()
	if endErr := s.client.EndTransfer(ending, tenant, started.ID, result); endErr != nil {
		_, _ = fmt.Fprintf(parsed.Stderr, "The end of the %s is not in the audit log, and its credential is left to expire: %s\n", request.Kind, printable(s.explain(endErr).Error()))
	}
	return err
}

// keepRenewing returns when ctx ends, or with an error once the caller may no longer run the transfer.
func (s *session) keepRenewing(ctx context.Context, tenant, id string) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(renewEvery):
		}
		call, cancel := context.WithTimeout(ctx, renewEvery)
		err := s.client.RenewTransfer(call, tenant, id)
		cancel()
		if status := api.Status(err); status == http.StatusUnauthorized || status == http.StatusForbidden || status == http.StatusNotFound {
			return fmt.Errorf("the transfer may not go on: %w", s.explain(err))
		}
	}
}

func keysText(n int64) string {
	if n == 1 {
		return "1 key"
	}
	return countText(n) + " keys"
}

func copiedText(r transfer.Report) string { return keysText(r.Keys) + " (" + bytesText(r.Bytes) + ")" }

func (s *session) printReport(r transfer.Report, headline string) error {
	lines := sentence(headline)
	for _, count := range []struct {
		keys int64
		text string
	}{
		{r.Kept, "Kept %s that the tenant already had; --replace overwrites them."},
		{r.Expired, "Left out %s that had expired."},
		{r.Evicted, "The tenant evicted %s meanwhile."},
		{r.Skipped, "Skipped %s that could not be copied."},
	} {
		if count.keys > 0 {
			lines = append(lines, row{fmt.Sprintf(count.text, keysText(count.keys))})
		}
	}
	for _, note := range r.Notes {
		lines = append(lines, row{note})
	}
	return s.print(r, lines)
}
