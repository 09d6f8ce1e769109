// Package session is what the gateway knows of one client: who it is, the state that its commands have left, and its
// router to the tenant's nodes. Package handler serves commands with it.
//
// A Session belongs to its connection's task. Its methods work on the loop and off it, unless they say otherwise.
//
// # The life of a command
//
// A Request (request.go) is one command. A session starts one request at a time, while earlier ones may still be
// waiting for their replies.
//
//  1. Session.Begin follows any change of the tenant's placement, and reserves the reply's position.
//  2. Request.Admitted says that the tenant's limits have let the command through.
//  3. Request.Forward or Request.Send gives it to the router, or Request.Reply answers it from the gateway.
//  4. Request.End lets the session start the next command.
//  5. Request.Answer takes the node's reply, usually after End. The request is counted (tally.go), and freed (block.go)
//     once it has both ended and been answered.
//
// # Waiting
//
// A batch is the commands that came in one read from the client. Every wait for a limit goes through Session.Wait
// (wait.go), which suspends the client's task and takes the time out of the deadline of the command or of its batch.
// Code that may block, or takes long, must go through Session.Block, which runs it on a goroutine.
package session
