package connection

const (
	firstWindow = 32
	maxWindow   = 256
	// windowBytes is what a window's commands, and its replies, should add up to.
	windowBytes = 8 << 20
)

// window limits a client's commands under way. The size of a reply is not known
// until it comes, so the limit follows the recent ones: a pipeline of small
// reads runs deep, and one of large reads does not bury the node or the gateway.
type window struct {
	open, openBytes int
	// answered counts replies, up to maxWindow.
	answered int
	// largest is the size of the largest recent reply. It fades with each new one.
	largest int
}

func (w *window) full() bool {
	return w.open >= min(firstWindow+w.answered, maxWindow) ||
		w.open > 0 && (w.openBytes >= windowBytes || w.open*w.largest >= windowBytes)
}

func (w *window) enter(commandBytes int) {
	w.open++
	w.openBytes += commandBytes
}

func (w *window) observe(replyBytes int) {
	const fade = 64
	w.answered = min(w.answered+1, maxWindow)
	w.largest = max(replyBytes, w.largest-w.largest/fade)
}

func (w *window) leave(commandBytes int) {
	w.open--
	w.openBytes -= commandBytes
}
