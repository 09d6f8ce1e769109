package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"example.com/leasehold/tenantd/api"
)

type keysCommand struct {
	connection
	List listKeys `cmd:"" help:"List some keys, in no order."`
	Show showKey  `cmd:"" help:"Show a key, and the start of its value."`
}

// ofKey are the arguments of a verb that is about one key.
type ofKey struct {
	ofTenant
	Key    string `arg:"" help:"The key."`
	Quoted bool   `help:"Read the key as lists show an unusual one: in double quotes, with escapes such as \\x00."`
}

func (o ofKey) name() (string, error) {
	if !o.Quoted {
		return o.Key, nil
	}
	key, err := strconv.Unquote(o.Key)
	if err != nil || o.Key[0] != '"' {
		return "", errors.New(`with --quoted, the key must be in double quotes that the shell leaves alone, as in '"a\x00b"'`)
	}
	return key, nil
}

type inDatabase struct {
	Database int `placeholder:"N" help:"Which of the tenant's databases (default: 0)."`
}

// placedKeyText says where a key is, unless that is database 0.
func placedKeyText(k api.Key) string {
	if k.Database == 0 {
		return k.Spelled()
	}
	return k.Spelled() + " (database " + strconv.Itoa(k.Database) + ")"
}

type listKeys struct {
	ofTenant
	inDatabase
	Match  string `placeholder:"PATTERN" help:"As for SCAN, such as 'user:*'."`
	Cursor string `placeholder:"CURSOR" help:"Go on from where a list ended."`
	Limit  int    `default:"100" placeholder:"N" help:"Stop at the page that reaches this many (default: ${default})."`
}

func (c *listKeys) Run(ctx context.Context, s *session) error {
	all := api.KeyPage{Page: api.Page[api.StoredKey]{Items: []api.StoredKey{}, Next: c.Cursor}}
	for {
		page, err := s.client.ListKeys(ctx, string(c.Tenant), api.KeysRequest{Database: c.Database, Match: c.Match, Cursor: all.Next})
		if err != nil {
			return s.explain(err)
		}
		all.Items, all.Next, all.SearchedPercent = append(all.Items, page.Items...), page.Next, page.SearchedPercent
		if all.Next == "" || len(all.Items) >= c.Limit {
			break
		}
	}
	tables := []table{tabulate(row{"TYPE", "SIZE", "EXPIRES-IN", "KEY"}, all.Items, func(k api.StoredKey) row {
		return row{k.Type, bytesText(k.Bytes), ttlText(k.TTLMS), k.Spelled()}
	})}
	if all.Next != "" {
		tables = append(tables, sentence(fmt.Sprintf("About %d%% of the keys have been searched. For more, add --cursor %s", all.SearchedPercent, all.Next)))
	}
	return s.print(all, tables...)
}

type showKey struct {
	ofKey
	inDatabase
}

func (c *showKey) Run(ctx context.Context, s *session) error {
	key, err := c.name()
	if err != nil {
		return err
	}
	value, err := s.client.GetValue(ctx, string(c.Tenant), api.ValueRequest{Database: c.Database, Key: key})
	return show(s, value, err, func(v api.KeyValue) []table {
		tables := []table{
			{{"key", v.Spelled()}, {"type", v.Type}, {"length", countText(v.Length)}, {"size", bytesText(v.Bytes)}, {"expires-in", ttlText(v.TTLMS)}},
			tabulate(row{"LABEL", "VALUE"}, v.Elements, func(e api.Element) row {
				if v.Type == "string" || v.Type == "set" {
					return row{"", e.Value.AsKey().Spelled()}
				}
				return row{e.Label.AsKey().Spelled(), e.Value.AsKey().Spelled()}
			}),
		}
		if v.Note != "" {
			tables = append(tables, sentence(v.Note))
		}
		return tables
	})
}

func ttlText(ms *int64) string {
	if ms == nil {
		return "never"
	}
	return countText((*ms+999)/1000) + "s"
}
