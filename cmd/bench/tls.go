package main

import (
	"context"
	"errors"
	"slices"

	"example.com/leasehold/cmd/leasehold/devstack"
)

// tlsCost compares the CPU of a gateway whose clients use TLS with that of a plain gateway. They take
// turns under the loads of pipeline-16 and pipeline-1. Both reach their nodes without TLS.
func tlsCost(ctx context.Context, host *devstack.Host, s settings) (_ []verdict, err error) {
	cpus, err := splitCores(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, cpus.rejoin(ctx)) }()
	plain, err := usualGateway(cpus, 1).start(ctx, host, s)
	if err != nil {
		return nil, err
	}
	files, err := host.NewCertificates()
	if err != nil {
		return nil, err
	}
	s.GatewayFlag = append(slices.Clone(s.GatewayFlag), "--tls-cert", files.CertFile, "--tls-key", files.KeyFile)
	secure, err := usualGateway(cpus, 1).start(ctx, host, s)
	if err != nil {
		return nil, err
	}
	plain.name, secure.name, secure.places[0].caFile = "plain", "TLS", files.CAFile
	return compareVariant(ctx, s, secure, plain, 1.3)
}
