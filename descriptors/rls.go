package descriptors

import (
	"encoding/base64"

	"github.com/turnike/turnike/internal/model"
)

// ReadRLS fills c from the descriptors of an RLS call, for the policy that has these needs. Its errors are of type
// model.InputError.
//
// Generated config puts all its entries in the first descriptor, and the first entry's key says what the call is
// for. Any other call comes from hand-written config, and asks for a decision.
func (c *Call) ReadRLS(wirings *Wirings, needs *model.Needs, descriptors []model.Descriptor) error {
	c.reset(needs.Domain)

	first := firstEntry(descriptors)
	switch first.Key {
	case WiringKey:
		c.Purpose = Decide
	case reportKey:
		c.Purpose = Settle
	case lostDecisionKey:
		c.Purpose = SettleLostDecision // Envoy never got the answer to this request, so it has no receipt.
	default:
		c.Purpose = Decide
		c.readHandWritten(descriptors)
		return nil
	}

	c.readEntries(descriptors[:1], generatedTypes)
	if c.Purpose != Decide {
		c.Outcome.Status = FinalStatus(c.Outcome.Status, c.codeDetails)
	}
	if c.Purpose == Settle {
		return c.decodeReceipt(first.Value)
	}

	// Any further descriptors are ones that the operator added to the generated config.
	c.Request.Descriptors = descriptors[1:]
	return c.completeGeneratedRequest(wirings, first.Value, c.encodedBody, needs.MaxBody)
}

// ReadAddedDescriptors fills c from descriptors that the operator added to the generated config, and that follow an end
// report's in its call. It reads them as a call from hand-written config.
func (c *Call) ReadAddedDescriptors(needs *model.Needs, descriptors []model.Descriptor) {
	c.reset(needs.Domain)
	c.Purpose = Decide
	c.readHandWritten(descriptors)
}

// IsGeneratedRequest reports whether an RLS call comes from generated config, and is not an end report.
func IsGeneratedRequest(descriptors []model.Descriptor) bool {
	return firstEntry(descriptors).Key == WiringKey
}

// IsEndReport reports whether an RLS call tells how a request ended.
func IsEndReport(descriptors []model.Descriptor) bool {
	key := firstEntry(descriptors).Key
	return key == reportKey || key == lostDecisionKey
}

// ContentType returns the content type of the request in an RLS call's first descriptor, or "".
func ContentType(descriptors []model.Descriptor) string {
	if len(descriptors) == 0 {
		return ""
	}
	contentType, _ := descriptors[0].Get(factTypes[model.FactHeader].key + "content-type")
	return contentType
}

// firstEntry returns the first entry of the first descriptor, or the zero Entry if there is none.
func firstEntry(descriptors []model.Descriptor) model.Entry {
	if len(descriptors) == 0 || len(descriptors[0].Entries) == 0 {
		return model.Entry{}
	}
	return descriptors[0].Entries[0]
}

// readHandWritten reads a call from hand-written config, which may have a fact in any of its descriptors.
func (c *Call) readHandWritten(descriptors []model.Descriptor) {
	c.readEntries(descriptors, handWrittenTypes)
	c.Request.Descriptors = descriptors
	c.setWiring(handWrittenWiring(c.traits))
}

// readEntries stores in c each entry that is of one of the types, and ignores the others.
// If a key is repeated, its first value is used.
func (c *Call) readEntries(descriptors []model.Descriptor, types []entryType) {
	var seen indexSet
	for i := range descriptors {
		for _, entry := range descriptors[i].Entries {
			index, name := findType(types, entry.Key)
			if index < 0 {
				continue
			}
			entryType := &types[index]
			// A prefix, such as "header.", matches many keys, so its read function looks for repeats itself.
			if seen.has(index) && !entryType.keyIsPrefix {
				continue
			}
			seen.add(index)

			entryType.read(c, name, entry.Value)
			c.traits |= entryType.impliesTraits // Only readHandWritten uses these.
		}
	}
}

// indexSet is a set of the indexes 0 to 63.
type indexSet uint64

func (s *indexSet) add(index int)      { *s |= 1 << index }
func (s *indexSet) has(index int) bool { return *s&(1<<index) != 0 }

// AppendReceipt appends a receipt in base64, as ReceiptKey holds it and as the end report returns it.
func AppendReceipt(dst, data []byte) []byte {
	return base64.RawStdEncoding.AppendEncode(dst, data)
}

// decodeReceipt fills c.Receipt from an end report that states the given wiring version.
func (c *Call) decodeReceipt(reportVersion string) error {
	if err := checkVersion(reportVersion); err != nil {
		return err
	}
	receipt, err := base64.RawStdEncoding.AppendDecode(c.Receipt, []byte(c.encodedReceipt))
	if err != nil || len(receipt) == 0 {
		return model.BadInput("the end report's receipt is missing or damaged")
	}
	c.Receipt = receipt
	return nil
}
