package ratelimit

import (
	"maps"
	"math"
	"net/http"
	"strconv"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/turnike/turnike/internal/model"
)

func (c *call) isQuota(n *count) bool { return c.domain.options.Quota || n.rule.quotaMode }

// refusal returns the count that refuses the call, or nil. One ordinary limit that is over is enough, and the last
// such is returned. Limits in quota mode refuse only if all of them are over, and then the last is returned.
func (c *call) refusal() *count {
	// With Options.Quota, a descriptor that has no limit counts as a quota with room.
	someHaveNoLimit := len(c.counts)+len(c.unlimited) < len(c.req.Descriptors)
	quotaHasRoom := c.domain.options.Quota && someHaveNoLimit

	var lastOrdinary, lastQuota *count
	for i := range c.counts {
		n := &c.counts[i]
		if c.isQuota(n) {
			lastQuota = n
			quotaHasRoom = quotaHasRoom || !n.refuses()
		} else if n.refuses() {
			lastOrdinary = n
		}
	}

	if lastOrdinary != nil || quotaHasRoom {
		return lastOrdinary
	}
	return lastQuota
}

// Render implements engine.Plan.
func (c *call) Render(d *model.Decision) {
	d.Allowed = true
	d.DescriptorStatuses = append(d.DescriptorStatuses, make([]model.DescriptorStatus, len(c.req.Descriptors))...)
	if d.StoreErr != nil {
		return
	}

	for _, descriptor := range c.unlimited {
		d.DescriptorStatuses[descriptor].Remaining = math.MaxUint32
	}
	for i := range c.counts {
		c.renderCount(d, &c.counts[i])
	}
	if refusing := c.refusal(); refusing != nil {
		c.renderRefusal(d, refusing)
	}
	if len(c.domain.options.Headers) > 0 {
		c.renderHeaders(d)
	}
	if c.domain.options.Metadata {
		c.renderMetadata(d)
	}
}

func (c *call) renderCount(d *model.Decision, n *count) {
	remaining := max(n.limit-n.used, 0)
	resetAfter := n.windowEnd - c.now
	labels, varies := n.rule.series(c.req.Descriptors[n.descriptor].Entries, c.domain.options.DeepSeries)

	d.DescriptorStatuses[n.descriptor] = model.DescriptorStatus{
		Over:            n.refuses(),
		Remaining:       uint32(remaining),
		ResetAfter:      resetAfter,
		Name:            n.rule.limit.name,
		RequestsPerUnit: uint32(n.limit),
		Unit:            n.unit,
		Used:            n.used,
		Series:          labels,
		Varies:          varies,
	}
	d.Limits = append(d.Limits, model.LimitState{
		Name:       n.rule.name,
		Caller:     d.CopyCaller(n.caller()),
		Allowance:  n.limit,
		Remaining:  remaining,
		ResetAfter: resetAfter,
		Window:     n.windowLength,
		NoRoom:     n.over(),
		Shadow:     n.rule.shadowMode,
		Descriptor: n.descriptor,
	})
	if n.over() && n.rule.shadowMode {
		d.Shadowed = append(d.Shadowed, n.rule.name)
	}
}

func (c *call) renderRefusal(d *model.Decision, refusing *count) {
	if c.domain.options.Shadow {
		d.Shadowed = append(d.Shadowed, refusing.rule.name)
		return
	}
	d.Allowed = false
	d.Status = http.StatusTooManyRequests
	d.RefusedBy = refusing.rule.name
}

// renderHeaders describes the last ordinary limit that is over, or else the first limit with the least left.
func (c *call) renderHeaders(d *model.Decision) {
	var shown *model.DescriptorStatus
	leastLeft := uint32(math.MaxUint32)
	for i := range c.counts {
		n := &c.counts[i]
		status := &d.DescriptorStatuses[n.descriptor]
		if status.Remaining < leastLeft || status.Over && !c.isQuota(n) {
			shown = status
			leastLeft = status.Remaining
		}
	}
	if shown == nil {
		return
	}

	values := [...]int64{int64(shown.RequestsPerUnit), int64(shown.Remaining), model.Seconds(shown.ResetAfter)}
	for i, value := range values {
		header := model.Header{Name: c.domain.options.Headers[i], Value: strconv.FormatInt(value, 10)}
		d.Headers = append(d.Headers, header)
	}
}

// renderMetadata sends the metadata of the rules that the call passed, merged under the key "metadata".
func (c *call) renderMetadata(d *model.Decision) {
	var passed *structpb.Struct
	for i := range c.counts {
		n := &c.counts[i]
		if len(n.rule.metadata.GetFields()) > 0 && !n.refuses() {
			passed = mergeStructs(passed, n.rule.metadata)
		}
	}
	if passed == nil {
		return
	}

	wrapped := &structpb.Struct{Fields: map[string]*structpb.Value{"metadata": structpb.NewStructValue(passed)}}
	// Marshalling fails only on text that is not UTF-8, which neither YAML nor protobuf lets in.
	d.Metadata, _ = proto.MarshalOptions{}.MarshalAppend(d.Metadata, wrapped)
}

// mergeStructs returns a struct with the fields of both, and changes neither. first may be nil.
// If both have a field, two structs are merged in turn, and otherwise the value in first is kept.
func mergeStructs(first, second *structpb.Struct) *structpb.Struct {
	if first == nil {
		return second
	}

	merged := &structpb.Struct{Fields: map[string]*structpb.Value{}}
	maps.Copy(merged.Fields, second.GetFields())
	for key, value := range first.GetFields() {
		inFirst := value.GetStructValue()
		inSecond := merged.Fields[key].GetStructValue()
		if inFirst != nil && inSecond != nil {
			value = structpb.NewStructValue(mergeStructs(inFirst, inSecond))
		}
		merged.Fields[key] = value
	}
	return merged
}
