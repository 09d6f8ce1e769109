package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"example.com/leasehold/internal/rdb"
)

// ImportFile copies the keys of an RDB file. It reads the whole file before it writes
// anything, so what comes through a pipe is kept in a temporary file.
func (j *Job) ImportFile(ctx context.Context, file *os.File) error {
	im, err := j.newImporter(ctx)
	if err != nil {
		return err
	}
	defer im.close()
	first := io.Reader(file)
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		saved, err := scratchFile(os.TempDir())
		if err != nil {
			return err
		}
		defer func() { _ = saved.Close() }() // The file is only scratch space.
		first, file = io.TeeReader(interruptible(ctx, file), saved), saved
	}
	again := func() io.Reader { return io.NewSectionReader(file, 0, math.MaxInt64) }

	keys, least, err := im.check(ctx, first)
	if err != nil {
		return err
	}
	if !j.AllowEviction && least <= im.guard.limit && im.guard.used+least > im.guard.limit {
		j.begin("looking for keys that the tenant has", keys)
		if least, err = im.leastGrowth(ctx, again()); err != nil {
			return err
		}
	}
	if !j.AllowEviction && least > 0 && im.guard.used+least > im.guard.limit {
		return im.guard.tooLarge(least)
	}
	j.begin("importing", keys)
	batches := im.batcher(ctx, im.write)
	if _, err := readFile(ctx, again(), im.filterEntries(batches)); err != nil {
		return err
	}
	return im.finish(ctx, batches)
}

// interruptible returns a reader of a pipe that fails once ctx ends, even while the pipe is silent.
func interruptible(ctx context.Context, pipe io.Reader) io.Reader {
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	// A read of standard input cannot be cancelled, so this may last until the process ends.
	go func() {
		_, err := io.Copy(writer, pipe)
		writer.CloseWithError(err)
	}()
	return reader
}

func readFile(ctx context.Context, file io.Reader, visit func(rdb.Entry) error) (rdb.Extras, error) {
	var visitErr error
	extras, err := rdb.Read(file, func(entry rdb.Entry) error {
		visitErr = cmp.Or(ctx.Err(), visit(entry))
		return visitErr
	})
	if err != nil && !errors.Is(err, visitErr) {
		err = fmt.Errorf("the file cannot be read: %w", err)
	}
	return extras, err
}

// check reads a whole file without writing anything, and returns any error that the file alone shows. It also returns the
// number of keys, and the least memory that they take.
func (im *importer) check(ctx context.Context, file io.Reader) (keys, least int64, err error) {
	im.begin("checking the file", 0)
	// A damaged file can seem to have an unsupported key or too high a database, so these are reported only after the checksum
	// has passed.
	var refusal error
	var highest int
	extras, err := readFile(ctx, file, func(entry rdb.Entry) error {
		keys++
		im.advance(1)
		switch {
		case im.expired(entry):
		case entry.Unsupported == "":
			least, highest = least+leastMemory(entry), max(highest, entry.Database)
		case refusal == nil && !im.SkipUnsupported:
			refusal = unsupported(entry, entry.Unsupported)
		}
		return nil
	})
	if extras.Libraries > 0 {
		im.note("The file's function libraries (%d) were left out, since tenants cannot use FUNCTION.", extras.Libraries)
	}
	if len(extras.Modules) > 0 {
		im.note("What modules had saved besides keys was left out: %s.", strings.Join(extras.Modules, ", "))
	}
	if extras.AppendOnlyBase {
		im.note("The file is the base of an append-only log. Later changes are in that log's other files, and were not imported.")
	}
	return keys, least, cmp.Or(err, refusal, im.checkDatabase(highest))
}

// leastGrowth returns the least memory that the file adds to what the tenant has.
func (im *importer) leastGrowth(ctx context.Context, file io.Reader) (growth int64, err error) {
	batches := im.batcher(ctx, func(ctx context.Context, batch []rdb.Entry) error {
		sizes, err := im.sizes(ctx, batch)
		for i, size := range sizes {
			if size == 0 || im.Replace {
				growth += leastMemory(batch[i]) - size
			}
		}
		im.advance(len(batch))
		return err
	})
	if _, err := readFile(ctx, file, func(entry rdb.Entry) error {
		if im.expired(entry) || entry.Unsupported != "" {
			return nil
		}
		return batches.add(entry)
	}); err != nil {
		return 0, err
	}
	err = batches.flush()
	return growth, err
}
