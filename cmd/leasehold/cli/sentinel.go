package cli

import (
	"cmp"
	"errors"
	"fmt"

	"example.com/leasehold/internal/secretfile"
	"example.com/leasehold/tenantd/api"
)

// sentinelFlags are for a standalone cluster whose primary Sentinels choose.
type sentinelFlags struct {
	SentinelName         *string `group:"Sentinel" placeholder:"NAME" help:"The name under which the Sentinels at --addrs monitor the primary. In an update, '' ends their use."`
	SentinelUsername     *string `group:"Sentinel" placeholder:"USER" help:"A user that has +@all on every Sentinel, if not default."`
	SentinelPasswordFile *string `group:"Sentinel" predictor:"file" placeholder:"FILE" help:"File with that user's password, or - for standard input."`
}

// sentinelPatch returns nil if no flag is given. passwordFile is that of the nodes, or nil.
func (f sentinelFlags) sentinelPatch(passwordFile *string) (*api.SentinelPatch, error) {
	if f == (sentinelFlags{}) {
		return nil, nil
	}
	patch := &api.SentinelPatch{Name: f.SentinelName, Username: f.SentinelUsername}
	if f.SentinelPasswordFile == nil {
		return patch, nil
	}
	if *f.SentinelPasswordFile == "-" && passwordFile != nil && *passwordFile == "-" {
		return nil, errors.New("only one of --password-file and --sentinel-password-file can be standard input")
	}
	password, err := secretfile.Read(*f.SentinelPasswordFile)
	if err != nil {
		return nil, fmt.Errorf("--sentinel-password-file: %w", err)
	}
	patch.Password = &password
	return patch, nil
}

func (f sentinelFlags) newSentinel(passwordFile string) (*api.NewSentinel, error) {
	patch, err := f.sentinelPatch(&passwordFile)
	if patch == nil {
		return nil, err
	}
	text := func(given *string) string { return *cmp.Or(given, new("")) }
	return &api.NewSentinel{Name: text(patch.Name), Username: text(patch.Username), Password: text(patch.Password)}, nil
}

func describeSentinel(s api.Sentinel) []table {
	nodes := table{{"SENTINEL", "PROBLEM"}}
	for _, n := range s.Nodes {
		nodes = append(nodes, row{n.Addr, n.Problem})
	}
	return []table{{{"sentinel-name", s.Name}, {"sentinel-username", s.Username}}, nodes}
}
