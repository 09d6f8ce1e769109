package store

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/internal/snapshot"
)

// JournalLength is the number of changes in the journal that gateways and nodes keep.
const JournalLength = 2048

// Subject names something whose removal or change the journal records. The schema's triggers spell each subject in the
// same way as the functions here.
type Subject string

// CredentialSubject returns the subject that changes when a credential is revoked, or is set to expire.
func CredentialSubject(id string) Subject { return Subject("credential/" + id) }

// TenantSubject returns the subject that changes when a tenant is deleted.
func TenantSubject(id snapshot.TenantID) Subject { return Subject(fmt.Sprint("tenant/", id)) }

// SettingsSubject returns the subject that changes with a tenant's quota, policy, suspension and key limits.
func SettingsSubject(id snapshot.TenantID) Subject { return Subject(fmt.Sprint("settings/", id)) }

// ScriptsLockSubject returns the subject that changes when a tenant's scripts are locked or unlocked.
func ScriptsLockSubject(id snapshot.TenantID) Subject {
	return Subject(fmt.Sprint("scripts-lock/", id))
}

// MigrationSubject returns the subject that changes when a tenant's migration switches or ends.
func MigrationSubject(id snapshot.TenantID) Subject { return Subject(fmt.Sprint("migration/", id)) }

// DatabaseSubject returns the subject that changes when a tenant leaves its database on a cluster, or gets other users
// there.
func DatabaseSubject(id snapshot.TenantID, clusterID int64) Subject {
	return Subject(fmt.Sprint("database/", id, "/", clusterID))
}

// digest is a short hash that replaces a subject in a Journal. A collision would only make recovery revoke too much.
type digest [8]byte

func (s Subject) digest() digest {
	sum := sha256.Sum256([]byte(s))
	return digest(sum[:])
}

// Journal is a registry's latest changes, as gateways and nodes keep them.
type Journal struct {
	// Since is the version after which the journal has every change.
	Since   int64
	changed map[digest]int64
}

// ParseJournal decodes the journal of a snapshot.History. Under its base64, that is Since as a varint, and then for each
// change a digest and a varint with the difference from the version before.
func ParseJournal(text string) (Journal, error) {
	data, err := base64.RawURLEncoding.DecodeString(text)
	version, size := binary.Varint(data)
	j := Journal{Since: version, changed: map[digest]int64{}}
	for err == nil && size > 0 {
		data = data[size:]
		if len(data) == 0 {
			return j, nil
		} else if len(data) < len(digest{}) {
			break
		}
		subject := digest(data)
		data = data[len(subject):]
		var step int64
		step, size = binary.Varint(data)
		version += step
		j.changed[subject] = version
	}
	return Journal{}, errors.New("the journal is damaged")
}

// RegistryHistory returns the registry's id, latest mark and journal, for gateways and nodes to keep. If the mark is the
// same as in earlier, it returns earlier without reading the journal.
func (r Reader) RegistryHistory(ctx context.Context, earlier snapshot.History) (snapshot.History, error) {
	type head struct {
		Registry    string
		Mark, Since int64
	}
	now, err := one(ctx, r, "read the registry's mark", pgx.RowToStructByPos[head], `SELECT id, greatest(mark, history_since), history_since FROM registry`)
	if err != nil || now.Mark == earlier.Mark {
		return earlier, err
	}
	type entry struct {
		Subject Subject
		Version int64
	}
	entries, err := many(ctx, r, "read the journal", pgx.RowToStructByPos[entry],
		`SELECT * FROM (SELECT subject, version FROM journal ORDER BY version DESC, subject DESC LIMIT $1) latest ORDER BY version, subject`, JournalLength+1)
	if len(entries) > JournalLength {
		now.Since, entries = entries[0].Version, entries[1:]
	}
	data, version := binary.AppendVarint(nil, now.Since), now.Since
	for _, e := range entries {
		subject := e.Subject.digest()
		data, version = binary.AppendVarint(append(data, subject[:]...), e.Version-version), e.Version
	}
	return snapshot.History{Registry: now.Registry, Mark: now.Mark, Journal: base64.RawURLEncoding.EncodeToString(data)}, err
}

// UnknownVersions returns those of the given versions that this registry never had, and that no recovery has accounted for.
func (r Reader) UnknownVersions(ctx context.Context, versions ...int64) ([]int64, error) {
	return many(ctx, r, "look up versions", pgx.RowTo[int64], `
		SELECT seen FROM unnest($1::bigint[]) seen, registry
		WHERE seen > greatest(history_since, recovered_mark) AND NOT EXISTS (SELECT FROM versions WHERE version = seen)`, versions)
}

// AcceptsUnsignedVersion reports whether to accept a gateway's claim to have seen a version, when its snapshot has no signed
// history. Release 1384516 signed none. Such a claim is accepted for an hour after that release's schema was upgraded,
// which restoring its backup also does, and never for a version in the future.
func (r Reader) AcceptsUnsignedVersion(ctx context.Context, version int64) (bool, error) {
	return one(ctx, r, "look up the registry's upgrade", pgx.RowTo[bool], `SELECT now() < unsigned_until AND $1 <= next_stamp(version) FROM registry`, version)
}

// LastChange returns the version at which this registry last changed a subject, or 0.
func (r Reader) LastChange(ctx context.Context, subject Subject) (int64, error) {
	return one(ctx, r, "read the journal", pgx.RowTo[int64], `SELECT coalesce(max(version), 0) FROM journal WHERE subject = $1`, subject)
}

// LostChanges is what the witnesses' journals say about the writes that a stale registry has lost.
type LostChanges struct {
	// Unrecorded is the version up to which anything may have changed, because the newest witness's journal does not reach
	// back to the backup. It is 0 if the journal does.
	Unrecorded int64
	changed    map[digest]int64
}

// Recorded returns the version at which a subject is known to have last changed, or 0.
func (l LostChanges) Recorded(subject Subject) int64 { return l.changed[subject.digest()] }

// Possible returns the latest version at which a subject may have changed, or 0 if it has not.
func (l LostChanges) Possible(subject Subject) int64 { return max(l.Recorded(subject), l.Unrecorded) }

// LostChanges returns the changes in the witnesses' journals that this registry never had.
func (r Reader) LostChanges(ctx context.Context, witnesses []Witness) (LostChanges, error) {
	lost := LostChanges{changed: map[digest]int64{}}
	var newest int64
	for _, w := range witnesses {
		journal, err := ParseJournal(w.Journal)
		if err != nil {
			journal = Journal{Since: w.Mark} // Release 1384516 kept no journal, so anything may have changed.
		}
		if w.Mark > newest || w.Mark == newest && journal.Since < lost.Unrecorded {
			newest, lost.Unrecorded = w.Mark, journal.Since
		}
		for subject, version := range journal.changed {
			lost.changed[subject] = max(lost.changed[subject], version)
		}
	}
	versions := []int64{lost.Unrecorded}
	for _, version := range lost.changed {
		versions = append(versions, version)
	}
	unknown, err := r.UnknownVersions(ctx, versions...)
	isLost := make(map[int64]bool, len(unknown))
	for _, version := range unknown {
		isLost[version] = true
	}
	for subject, version := range lost.changed {
		if !isLost[version] {
			delete(lost.changed, subject)
		}
	}
	if !isLost[lost.Unrecorded] && lost.Unrecorded != newest {
		lost.Unrecorded = 0
	}
	return lost, err
}
