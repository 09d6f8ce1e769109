// Package api is tenantd's REST API in Go: its objects, its operations, and a [Client] with a method for each operation.
//
//	client := api.Client{URL: "https://tenantd.example.com:8080", Token: token}
//	created, err := client.CreateTenant(ctx, api.NewTenant{
//		Name: "cart", Team: "shop", Quota: api.QuotaPatch{MemoryBytes: new(int64(256 << 20))},
//	})
//
// tenantd, its console, the CLI and the tests all use these types, so a field is declared once. The tags of a field
// give its JSON name and its description, from which the OpenAPI document and the manual's reference are generated.
//
// Each file holds one subject. The package imports nothing of the server's, and no database driver.
package api
