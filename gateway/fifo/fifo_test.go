package fifo

import (
	"testing"

	"pgregory.net/rapid"
)

func TestQueueBehavesLikeASlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var queue Queue[int]
		var model []int
		for i, push := range rapid.SliceOfN(rapid.Bool(), 50, 500).Draw(t, "pushes") {
			if push || len(model) == 0 {
				queue.Push(i)
				model = append(model, i)
			} else if got := queue.Pop(); got == model[0] {
				model = model[1:]
			} else {
				t.Fatalf("popped %d, want %d", got, model[0])
			}
			if last := len(model) - 1; queue.Len() != len(model) || last >= 0 && *queue.At(last) != model[last] {
				t.Fatalf("the queue of %d does not end as %v does", queue.Len(), model)
			}
		}
	})
}
