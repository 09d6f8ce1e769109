package access

import (
	"context"

	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/store"
)

// checkRegistryState refuses a caller whose rights come from a registry that may be out of date, since it may have missed
// their withdrawal. tenantd's own admin token and the provider's admin group do not depend on the registry.
func (s *Service) checkRegistryState(ctx context.Context, caller Caller) error {
	if s.AdminToken.Accepts(caller.secret) {
		return nil
	}
	state, err := s.Store.AwaitStanding(ctx)
	if state == store.Stale && caller.Principal.TokenID == "" && caller.secret != "" {
		// All sessions end when the registry is first shown to be stale, which may have happened since this one was read.
		_, err = s.Resume(ctx, caller.secret)
	}
	if err != nil || state == store.Current || caller.Admin && caller.Principal.TokenID == "" {
		return err
	}
	return refusal.Unavailable.Errorf("the registry may be out of date, so until an admin has recovered it only tenantd's own admin token and the admin group can use it")
}
