package handler

import (
	"example.com/leasehold/gateway/pubsub"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/gateway/session"
)

func subscribedInRESP2(s *session.Session) bool { return s.Subscriber.Active() && s.Version == resp.V2 }

// subscriptions returns the client's Subscriber, once its earlier commands have been answered. It raises the subscribe
// barrier.
func subscriptions(s *session.Session) *pubsub.Subscriber {
	s.RaiseSubscribeBarrier()
	s.Drain()
	if s.Subscriber == nil {
		s.Subscriber = s.Tenant.Hub.NewSubscriber(s.Conn, s.ID(), s.Version, s.Refuse)
	}
	return s.Subscriber
}

func subscribe(kind pubsub.Kind) answerFunc {
	return func(s *session.Session, args [][]byte) []byte { return subscriptions(s).Subscribe(kind, args[1:]) }
}

func unsubscribe(kind pubsub.Kind) answerFunc {
	return func(s *session.Session, args [][]byte) []byte { return subscriptions(s).Unsubscribe(kind, args[1:]) }
}

func publishCall(s *session.Session, kind pubsub.Kind, args [][]byte) route.Call {
	hub := s.Tenant.Hub
	return route.Call{Wire: hub.PublishCommand(kind, args[1], args[2]), To: hub.Target(s.Router.Map()), Aim: hub.Target, Writes: true}
}

// checkPublish returns the error for a command that must not publish, or nil. kind is
// empty for a command that does not.
func checkPublish(s *session.Session, kind pubsub.Kind, args [][]byte) (failed []byte) {
	if kind == "" {
		return nil
	}
	return s.Tenant.Hub.CheckPublish(kind, args[1], args[2], func(ask func()) { s.Block(session.Free, ask) }, s.Refuse)
}

func publish(s *session.Session, r *session.Request, kind pubsub.Kind, args [][]byte) {
	if failed := checkPublish(s, kind, args); failed != nil {
		r.Reply(failed)
		return
	}
	// A subscriber must find what the client wrote before it published, which
	// may be on its way to another node.
	if s.Router.Map().Sharded() && !s.Publishing {
		s.Drain()
	}
	s.Publishing = true
	r.Send(publishCall(s, kind, args), session.Use{})
}

func activeChannels(kind pubsub.Kind) answerFunc {
	return func(s *session.Session, args [][]byte) []byte {
		pattern := []byte("*")
		if len(args) > 3 {
			return resp.Errorf("ERR unknown subcommand or wrong number of arguments for '%s'. Try PUBSUB HELP.", args[1])
		} else if len(args) == 3 {
			pattern = args[2]
		}
		return s.Tenant.Hub.ActiveChannels(kind, pattern, s.Refuse)
	}
}

func subscriberCounts(kind pubsub.Kind) answerFunc {
	return func(s *session.Session, args [][]byte) []byte {
		return s.Tenant.Hub.SubscriberCounts(kind, args[2:])
	}
}

func patternCount(s *session.Session, _ [][]byte) []byte {
	return s.Tenant.Hub.PatternCount()
}
