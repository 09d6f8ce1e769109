package neighbours

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/tenantd/api"
)

// browse sends 400 GETs over 10,000 keys, of which one in every so many is of key.
func browse(client *wire.Conn, key string, every int) {
	const reads = 400
	var pipeline strings.Builder
	for i := range reads {
		if key != "" && i%every == 0 {
			pipeline.WriteString(wire.Encode("GET", key))
		} else {
			pipeline.WriteString(wire.Encode("GET", fmt.Sprint("page:", rand.IntN(10_000))))
		}
	}
	client.SendRaw(pipeline.String())
	for range reads {
		client.Next()
	}
}

func TestKeyWithATwentiethOfTheTrafficIsListedAndUniformTrafficListsNone(t *testing.T) {
	t.Parallel()
	stack := devtest.SharedStack(t)
	near, far := stack.Gateways[0], anotherGateway(t, stack)
	skewed, uniform := devtest.Tenant(t, stack, roomy("alpha")), devtest.Tenant(t, stack, roomy("alpha"))
	clients, even := []*wire.Conn{signIn(t, near, skewed), signIn(t, far, skewed)}, signIn(t, near, uniform)
	devtest.Eventually(t, func() error {
		browse(clients[0], "front", 20)
		browse(clients[1], "front", 20)
		browse(even, "", 0)
		if keys, err := stack.API.ListHotKeys(t.Context(), uniform.Name, api.HotKeysRequest{}); err != nil || len(keys.Items) > 0 {
			t.Fatalf("uniform traffic lists %+v, %v", keys, err)
		}
		keys, err := stack.API.ListHotKeys(t.Context(), skewed.Name, api.HotKeysRequest{})
		devtest.Check(t, err)
		usage, err := stack.API.GetUsage(t.Context(), skewed.Name)
		devtest.Check(t, err)
		if len(keys.Items) != 1 || keys.Items[0].Text != "front" {
			return fmt.Errorf("the list is %+v", keys)
		}
		// One gateway's part would be half of this, once the usage covers its whole window.
		if share := keys.Items[0].OpsPerSecond / usage.OpsPerSecond; share < 0.04 || share > 0.06 {
			return fmt.Errorf("the key is said to have %.3f of the traffic", share)
		}
		return nil
	})
}

func TestKeyThatIsSeldomReadButLargeIsListedByBytes(t *testing.T) {
	t.Parallel()
	stack := devtest.SharedStack(t)
	tenant := devtest.Tenant(t, stack, roomy("solo-1"))
	client := signIn(t, stack.Gateways[0], tenant)
	client.Want("+OK", "SET", "video", strings.Repeat("v", 64<<10))
	devtest.Eventually(t, func() error {
		browse(client, "video", 200)
		repeat(client, 50, "", "GET", "front")
		byOps, err := stack.API.ListHotKeys(t.Context(), tenant.Name, api.HotKeysRequest{})
		devtest.Check(t, err)
		byBytes, err := stack.API.ListHotKeys(t.Context(), tenant.Name, api.HotKeysRequest{By: api.ByBytes})
		devtest.Check(t, err)
		if len(byOps.Items) == 0 || byOps.Items[0].Text != "front" || len(byBytes.Items) == 0 || byBytes.Items[0].Text != "video" {
			return fmt.Errorf("by operations %+v, and by bytes %+v", byOps, byBytes)
		}
		return nil
	})
}

func TestHotKeyIsThrottledAcrossGatewaysAndOtherKeysAreNot(t *testing.T) {
	t.Parallel()
	const limit = 100
	stack := devtest.SharedStack(t)
	near, far := stack.Gateways[0], anotherGateway(t, stack)
	for name, set := range map[string]func(t *testing.T, tenant api.CreatedTenant, on bool){
		"policy": func(t *testing.T, tenant api.CreatedTenant, on bool) {
			devtest.SetPolicy(t, stack, tenant, api.PolicyPatch{HotKeyOpsPerSecond: new(map[bool]int64{true: limit}[on])})
		},
		"key limit": func(t *testing.T, tenant api.CreatedTenant, on bool) {
			if on {
				devtest.LimitKey(t, stack.API, tenant.Name, "front", limit)
			} else {
				devtest.Check(t, stack.API.DeleteKeyLimit(t.Context(), tenant.Name, api.KeyRequest{Key: "front"}))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tenant := devtest.Tenant(t, stack, roomy("alpha"))
			set(t, tenant, true)
			clients, bystander, others := []*wire.Conn{signIn(t, near, tenant), signIn(t, far, tenant)}, signIn(t, near, tenant), 0
			devtest.Eventually(t, func() error {
				began, offered, served := time.Now(), 0, 0
				for time.Since(began) < 1500*time.Millisecond {
					for _, client := range clients {
						offered, served = offered+50, served+repeat(client, 50, "nil", "GET", "front")
						client.Want("nil", "GET", fmt.Sprint("page:", others))
					}
					others++
					bystander.Want("+OK", "SET", fmt.Sprint("other:", others), "v")
					time.Sleep(10 * time.Millisecond)
				}
				if rate := float64(served) / time.Since(began).Seconds(); rate < 0.7*limit || rate > 1.3*limit || offered < 2*served {
					return fmt.Errorf("%d of %d were served, at %.0f a second", served, offered, rate)
				}
				return nil
			})
			awaitReply(t, clients[0], `-THROTTLED hot key "front" is limited to 100 `, "MGET", "front", "front", "front")

			set(t, tenant, false)
			devtest.Eventually(t, func() error {
				if repeat(clients[1], 1000, "nil", "GET", "front") != 1000 {
					return errors.New("the key is still throttled")
				}
				return nil
			})
		})
	}
}

// The errors alone are a quarter of an hour's worth of the bandwidth quota.
func TestRefusalsOfAHotKeyTakeNothingFromTheTenantsRates(t *testing.T) {
	stack := devtest.SharedStack(t)
	config := roomy("solo-1")
	config.Quota.OpsPerSecond, config.Quota.BytesPerSecond, config.Policy.TimeoutMS = new(int64(100)), new(int64(2<<10)), new(int64(2000))
	tenant := devtest.Tenant(t, stack, config)
	devtest.LimitKey(t, stack.API, tenant.Name, "front", 0)
	client := signIn(t, stack.Gateways[0], tenant)
	for range 25 {
		if refused := repeat(client, 1000, "-THROTTLED hot key", "GET", "front"); refused != 1000 {
			t.Fatalf("%d of 1000 were refused for the key", refused)
		}
	}
	client.Want("+OK", "SET", "other", "v")
	client.Want("+OK", "MULTI")
	client.Want("-THROTTLED hot key...", "GET", "front")
	client.Want("-EXECABORT...", "EXEC")
}
