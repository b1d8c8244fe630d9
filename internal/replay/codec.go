package replay

import (
	"encoding/binary"
	"net/netip"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/recording"
	"github.com/turnike/turnike/internal/recording/redact"
)

// lineCodec turns lines into compact bytes for the sorter, and those bytes back into lines.
//
// A line is its fields in a fixed order. A number is a varint, and a string or a list follows its length. File names
// and sets of facts, which many lines share, are indexes into the codec's tables, so no other codec can read the bytes.
type lineCodec struct {
	files indexTable[string]
	facts indexTable[*recording.Facts]
}

// indexTable numbers distinct values from 0. The zero value is empty.
type indexTable[T comparable] struct {
	values  []T
	indexes map[T]int
}

// indexOf returns a value's index, and adds the value if it is new.
func (t *indexTable[T]) indexOf(value T) int {
	if index, ok := t.indexes[value]; ok {
		return index
	}
	if t.indexes == nil {
		t.indexes = map[T]int{}
	}
	index := len(t.values)
	t.indexes[value] = index
	t.values = append(t.values, value)
	return index
}

// appendLine appends a line's bytes to out. It leaves out Request.Proxy, which a line holds in its Facts.
func (c *lineCodec) appendLine(out []byte, line *Line) []byte {
	e := encoder{out: out}
	e.int(c.files.indexOf(line.File))
	e.int(line.Number)
	e.int(int(line.Format))
	e.int64(line.Start)
	e.int64(line.Delay)
	e.string(line.Release)
	e.string(line.ReleaseLimit)
	e.request(&line.Request)
	e.int(c.facts.indexOf(line.Facts))
	e.int(int(line.Ending))
	e.outcome(&line.Outcome)
	e.int64(line.Duration)
	e.int(int(line.Live))
	e.string(line.LiveRefusedBy)
	e.string(line.LiveLimits)
	return e.out
}

// decodeLine reads what appendLine wrote. All the line's strings share one copy of the bytes.
func (c *lineCodec) decodeLine(encoded []byte) Line {
	d := decoder{rest: string(encoded)}
	return Line{
		File:          c.files.values[d.int()],
		Number:        d.int(),
		Format:        Format(d.int()),
		Start:         d.int64(),
		Delay:         d.int64(),
		Release:       d.string(),
		ReleaseLimit:  d.string(),
		Request:       d.request(),
		Facts:         c.facts.values[d.int()],
		Ending:        Ending(d.int()),
		Outcome:       d.outcome(),
		Duration:      d.int64(),
		Live:          Verdict(d.int()),
		LiveRefusedBy: d.string(),
		LiveLimits:    d.string(),
	}
}

// encoder appends values to out. Each of its methods is followed by the decoder's method that reads what it wrote.
type encoder struct{ out []byte }

// decoder takes values from the front of rest. It trusts its input, which an encoder of this process wrote.
// Go makes the calls in a struct literal in the order written, so the order of the fields there matters.
type decoder struct{ rest string }

func (e *encoder) request(req *model.Request) {
	e.string(req.Domain)
	e.string(req.ID)
	e.bool(req.Peek)
	e.int64(req.DelayDeadline)
	e.string(req.Method)
	e.string(req.Host)
	e.string(req.Path)
	e.address(req.Address)
	e.headers(req.Headers)
	e.int(int(req.Body.State))
	e.string(req.Body.Text)
	e.entries(req.Identity)
	e.descriptors(req.Descriptors)
	e.secrets(redact.SecretsOf(req))
	e.string(req.Event)
	e.string(req.Attributes)
}

func (d *decoder) request() model.Request {
	return model.Request{
		Domain:        d.string(),
		ID:            d.string(),
		Peek:          d.bool(),
		DelayDeadline: d.int64(),
		Method:        d.string(),
		Host:          d.string(),
		Path:          d.string(),
		Address:       d.address(),
		Headers:       d.headers(),
		Body:          model.Body{State: model.BodyState(d.int()), Text: d.string()},
		Identity:      d.entries(),
		Descriptors:   d.descriptors(),
		Secrets:       d.secrets(),
		Event:         d.string(),
		Attributes:    d.string(),
	}
}

func (e *encoder) outcome(outcome *model.Outcome) {
	e.int(outcome.Status)
	e.headers(outcome.Headers)
	e.int64(outcome.BytesReceived)
	e.bool(outcome.Abandoned)
	e.string(outcome.Body)
	e.int(len(outcome.Values))
	for _, value := range outcome.Values {
		e.string(value.Path)
		e.string(value.JSON)
		e.int(value.Bytes)
		e.int(value.Items)
	}
}

func (d *decoder) outcome() model.Outcome {
	outcome := model.Outcome{Status: d.int(), Headers: d.headers(), BytesReceived: d.int64(), Abandoned: d.bool()}
	outcome.Body = d.string()
	outcome.Values = makeOrNil[model.BodyValue](d.int())
	for i := range outcome.Values {
		outcome.Values[i] = model.BodyValue{Path: d.string(), JSON: d.string(), Bytes: d.int(), Items: d.int()}
	}
	return outcome
}

func (e *encoder) descriptors(descriptors []model.Descriptor) {
	e.int(len(descriptors))
	for _, descriptor := range descriptors {
		e.entries(descriptor.Entries)
		e.int64(descriptor.Hits)
		e.override(descriptor.Limit)
	}
}

func (d *decoder) descriptors() []model.Descriptor {
	descriptors := makeOrNil[model.Descriptor](d.int())
	for i := range descriptors {
		descriptors[i] = model.Descriptor{Entries: d.entries(), Hits: d.int64(), Limit: d.override()}
	}
	return descriptors
}

func (e *encoder) override(override *model.DescriptorLimit) {
	e.bool(override != nil)
	if override != nil {
		e.int64(override.Requests)
		e.int(int(override.Unit))
		e.int64(override.Units)
	}
}

func (d *decoder) override() *model.DescriptorLimit {
	if present := d.bool(); !present {
		return nil
	}
	return &model.DescriptorLimit{Requests: d.int64(), Unit: model.Unit(d.int()), Units: d.int64()}
}

func (e *encoder) headers(headers model.Headers) {
	e.int(len(headers))
	for _, header := range headers {
		e.string(header.Name)
		e.string(header.Value)
	}
}

func (d *decoder) headers() model.Headers {
	headers := makeOrNil[model.Header](d.int())
	for i := range headers {
		headers[i] = model.Header{Name: d.string(), Value: d.string()}
	}
	return headers
}

func (e *encoder) entries(entries []model.Entry) {
	e.int(len(entries))
	for _, entry := range entries {
		e.string(entry.Key)
		e.string(entry.Value)
	}
}

func (d *decoder) entries() []model.Entry {
	entries := makeOrNil[model.Entry](d.int())
	for i := range entries {
		entries[i] = model.Entry{Key: d.string(), Value: d.string()}
	}
	return entries
}

func (e *encoder) secrets(values redact.Secrets) {
	e.int(len(values))
	for key, value := range values {
		e.string(key)
		e.string(value)
	}
}

func (d *decoder) secrets() model.Secrets {
	length := d.int()
	if length == 0 {
		return nil
	}
	values := make(redact.Secrets, length)
	for range length {
		key := d.string()
		values[key] = d.string()
	}
	return values
}

// address writes 0, 4 or 16 bytes, and no zone.
func (e *encoder) address(address netip.Addr) { e.string(string(address.AsSlice())) }

func (d *decoder) address() netip.Addr {
	address, _ := netip.AddrFromSlice([]byte(d.string())) // No bytes give the zero address.
	return address
}

func (e *encoder) string(text string) {
	e.int(len(text))
	e.out = append(e.out, text...)
}

func (d *decoder) string() string {
	length := d.int()
	text := d.rest[:length]
	d.rest = d.rest[length:]
	return text
}

func (e *encoder) bool(value bool) {
	if value {
		e.int(1)
	} else {
		e.int(0)
	}
}

func (d *decoder) bool() bool { return d.int() == 1 }

func (e *encoder) int(number int) { e.int64(int64(number)) }

func (d *decoder) int() int { return int(d.int64()) }

func (e *encoder) int64(number int64) { e.out = binary.AppendVarint(e.out, number) }

func (d *decoder) int64() int64 {
	front := d.rest[:min(len(d.rest), binary.MaxVarintLen64)]
	number, size := binary.Varint([]byte(front))
	d.rest = d.rest[size:]
	return number
}

// makeOrNil makes a slice of a length, or returns nil for 0.
func makeOrNil[T any](length int) []T {
	if length == 0 {
		return nil
	}
	return make([]T, length)
}
