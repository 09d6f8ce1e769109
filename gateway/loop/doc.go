// Package loop runs the gateway's event loops, one for each core, over epoll or kqueue.
//
// A loop owns its sockets, timers and tasks, and runs one thing at a time, so what it owns needs no lock. Code is "on
// the loop" while the loop runs it, and must not block there except through its Task. Other goroutines reach a loop
// only through Post. Everything in this package must be called on the loop, unless it says that any goroutine may call
// it.
//
// # Terms
//
//   - A Task (task.go) is one client's commands, or one job of the gateway's own. It runs as a coroutine, so it can
//     wait while the loop serves others. Task.Off runs code that blocks or takes long on a goroutine.
//   - A Group (group.go) is the tasks of one tenant.
//   - A turn is one run of a client's task, in which it reads its socket once and starts the commands.
//   - A unit is about the work of one small command.
//
// # One pass of a loop
//
//  1. It polls. While many clients wait for nodes, it first sleeps for a moment so that each write carries more
//     (gather.go).
//  2. It runs what was posted, and reads nodes' replies (socket.go, tls.go).
//  3. It fires timers (timer.go). Replies come before timers, and a command's deadline starts only when the command is
//     taken up, so a gateway that is short of CPU slows down before it times commands out.
//  4. It gives clients their turns (scheduler.go).
//  5. It writes once to each socket that has output, nodes first (output.go).
//  6. It moves tasks to other loops, and measures its load (balance.go).
//
// # Fair service
//
// The scheduler serves groups by deficit round robin, so a tenant's share of a busy loop does not depend on how many
// connections it has. Where the bottleneck is a node and not the loop, crowding.go slows the tenants whose commands
// crowd another's out.
//
// A tenant's clients stay on one loop, because only commands on the same loop can share a write to a node. Tenants
// share a loop until it is overloaded. It then moves whole tenants to another loop, or spreads over one more loop a
// tenant that needs more than it has. A spread tenant gives a loop up when it has not needed it for calmWindows. Each
// client moves itself, between two commands.
package loop
