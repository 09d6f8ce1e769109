package api

import (
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
)

// Gateways use these types too, so they are declared under internal. The aliases let any program name them.
type (
	// Mode says how a tenant's keys are spread.
	Mode = snapshot.Mode
	// ClusterKind says what sort of deployment a cluster is.
	ClusterKind = snapshot.Kind
	// Quota holds a tenant's limits. It has the fields of a QuotaPatch, as plain values.
	Quota = snapshot.Quota
	// Policy holds a tenant's choices. It has the fields of a PolicyPatch, as plain values.
	Policy = snapshot.Policy
	// Eviction says which keys are evicted at the memory quota.
	Eviction = snapshot.Eviction
	// PartialReads says what MGET answers for the keys of a node that fails.
	PartialReads = snapshot.PartialReads
	// ReadFrom says which nodes serve reads.
	ReadFrom = snapshot.ReadFrom
	// FaultKind says what a fault rule does.
	FaultKind = snapshot.FaultKind
	// CurvePoint is a HitRate, from 0 to 1, at a size in MemoryBytes.
	CurvePoint = usage.CurvePoint
)

// These are the values of those types.
const (
	ModeSharded = snapshot.ModeSharded
	ModeSingle  = snapshot.ModeSingle

	KindCluster    = snapshot.KindCluster
	KindStandalone = snapshot.KindStandalone
	KindExternal   = snapshot.KindExternal

	EvictLRU         = snapshot.EvictLRU
	EvictVolatileLRU = snapshot.EvictVolatileLRU
	EvictNone        = snapshot.EvictNone

	PartialNil   = snapshot.PartialNil
	PartialError = snapshot.PartialError
	PartialFail  = snapshot.PartialFail

	ReadPrimary = snapshot.ReadPrimary
	ReadReplica = snapshot.ReadReplica
	ReadNearest = snapshot.ReadNearest

	FaultLatency = snapshot.FaultLatency
	FaultError   = snapshot.FaultError
	FaultOutage  = snapshot.FaultOutage
)
