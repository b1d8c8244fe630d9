package library

import (
	"fmt"
	"regexp/syntax"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

const (
	// maxValueSize is the largest value that a function takes.
	maxValueSize = 4 << 20
	// maxWork is the most for one request, and for loading one policy.
	maxWork = 32 << 20
	// itemSize is what an item of a list or a map counts for, beside its own text.
	itemSize = 16

	// A pattern takes this much memory for each instruction, and runs this many of them for one byte of work.
	instructionSize     = 64
	instructionsPerByte = 8
)

var (
	failTooLarge    = types.NewErr("a value is larger than %d MiB", maxValueSize>>20)
	failTooMuchWork = types.NewErr("%v", ErrTooMuchWork)
)

// ErrTooMuchWork says that a Work is exhausted.
var ErrTooMuchWork = fmt.Errorf("the expressions handle over %d MiB in all", maxWork>>20)

// Work counts the bytes that expressions have handled, for one request or for the constants of one policy.
// The language has no loops, but a let can double the one before it, and a few functions multiply the sizes of their
// arguments. Each Spend method counts work that is about to be done. It returns a failure if that is too much, or nil.
type Work struct{ spent int }

// Exhausted reports whether the bound has been passed.
func (w *Work) Exhausted() bool { return w.spent > maxWork }

// Spend counts a number of bytes.
func (w *Work) Spend(bytes int) ref.Val {
	if bytes > maxWork {
		return failTooMuchWork // It is not done, so it takes nothing from the other limits.
	}
	w.spent = min(w.spent+bytes, maxWork+1)
	if w.Exhausted() {
		return failTooMuchWork
	}
	return nil
}

// SpendOnValue counts one value of a given size, which has a bound of its own.
func (w *Work) SpendOnValue(size int) ref.Val {
	if failure := w.Spend(min(size, maxValueSize)); failure != nil {
		return failure
	}
	if size > maxValueSize {
		return failTooLarge
	}
	return nil
}

// SpendOnReading measures a value, and counts it.
func (w *Work) SpendOnReading(value ref.Val) ref.Val {
	return w.SpendOnValue(sizeOf(value, min(maxValueSize, maxWork-w.spent)))
}

// SpendOnItems counts the items of a list, without their text.
func (w *Work) SpendOnItems(list traits.Sizer) ref.Val {
	return w.Spend(int(list.Size().(types.Int)) * itemSize)
}

// sizeOf returns the bytes in a value. It may stop counting once they are over the limit.
func sizeOf(value ref.Val, limit int) int {
	switch value := value.(type) {
	case types.String:
		return len(value)
	case types.Bytes:
		return len(value)
	case *types.Optional:
		if value.HasValue() {
			return sizeOf(value.GetValue(), limit)
		}
	case traits.Iterable:
		size := 0
		entries, isMap := value.(traits.Mapper)
		for items := value.Iterator(); size <= limit && items.HasNext() == types.True; {
			item := items.Next()
			size += itemSize + sizeOf(item, limit-size)
			if isMap {
				size += sizeOf(entries.Get(item), limit-size)
			}
		}
		return size
	}
	return 0
}

// Multiplier counts the work of one call.
type Multiplier func(w *Work, args []ref.Val) ref.Val

// Multipliers has the functions whose work can be far more than the size of their arguments.
var Multipliers = map[string]Multiplier{
	"replace":     spendOnReplace,
	"join":        spendOnJoin,
	"split":       spendOnSplit,
	"indexOf":     spendOnSearch,
	"lastIndexOf": spendOnSearch,
}

// occurrences counts args[1] in args[0], up to any limit that is not negative in args[limitIndex].
func occurrences(args []ref.Val, limitIndex int) int {
	count := strings.Count(TextOf(args[0]), TextOf(args[1]))
	if limitIndex < len(args) {
		if limit, _ := args[limitIndex].(types.Int); limit >= 0 {
			return min(count, int(limit))
		}
	}
	return count
}

func spendOnReplace(w *Work, args []ref.Val) ref.Val {
	growth := len(TextOf(args[2])) - len(TextOf(args[1]))
	return w.SpendOnValue(len(TextOf(args[0])) + occurrences(args, 3)*growth)
}

func spendOnSplit(w *Work, args []ref.Val) ref.Val {
	return w.SpendOnValue(occurrences(args, 2) * itemSize)
}

func spendOnJoin(w *Work, args []ref.Val) ref.Val {
	list, isList := args[0].(traits.Lister)
	if !isList || len(args) == 1 {
		return nil
	}
	items, _ := list.Size().(types.Int)
	return w.SpendOnValue(int(items) * len(TextOf(args[1])))
}

// spendOnSearch is for cel-go's search, which may compare all of the needle at each place.
func spendOnSearch(w *Work, args []ref.Val) ref.Val {
	return w.Spend(len(TextOf(args[0])) * len(TextOf(args[1])) / instructionsPerByte)
}

// PatternCost estimates the memory that a pattern compiles to, and the work of matching each byte of a text.
func PatternCost(pattern *syntax.Regexp) (memory, workPerByte int) {
	instructions := instructionsIn(pattern)
	return instructions * instructionSize, 1 + instructions/instructionsPerByte
}

// instructionsIn estimates the size of a pattern's program, in which each repeat is written out.
func instructionsIn(pattern *syntax.Regexp) int {
	count := 1
	if pattern.Op == syntax.OpLiteral {
		count = len(pattern.Rune)
	}
	for _, part := range pattern.Sub {
		count += instructionsIn(part)
	}
	if pattern.Op == syntax.OpRepeat {
		count *= max(pattern.Min, pattern.Max, 1)
	}
	return count
}
