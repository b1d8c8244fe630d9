package cellkey

// A count is stored under its domain, its partition and NAME:KIND[.SUFFIX]:CALLER. NAME is the limit's stored name,
// which after a rename is the old name. KIND is one of these:
//
//   - c, f or s, and the period, such as c1m or f1d: A clock, first-use or sliding window. @ZONE follows if it has a
//     zone, and + if it renews.
//   - b: A bucket.
//   - n, o: concurrent and open slots.
//   - d, p: A cooldown, a penalty.
//   - w: A balance. Its count is all that was spent.
//
// SUFFIX names one of a limit's helper cells. END is the end of a period, in Unix milliseconds.
//
//   - hold: For borrow.
//   - over, runN, stepN: For escalate. N counts the stages from 1.
//   - credit, topup-HASH: All that was added to a balance, and what one top-up added. HASH is the first 16 bytes of
//     the SHA-256 of the top-up's id, in hex. These and the balance's count never expire: their end is 2^53 − 1.
//   - usedEND, backEND, carriedEND: A period of history: what was served, what was refunded, and the part of used that
//     was copied from the limit's count. These counters only grow, and last for the limit's keep after END.
//   - tallyEND-ALLOW: A second counter of a clock window with notify. ALLOW is the allowance. The counter lasts for up
//     to an hour after END.
//   - reserved: What requests in flight hold of the count, in a limit with notify and reserve.
//
// CALLER is the values of per, joined with commas:
//
//   - An address: Itself, or for IPv6 its prefix, such as 2001:db8::/64.
//   - Text that a client sent, or any over 80 bytes: # and the first 12 bytes of its SHA-256, in base64url. Empty text
//     stays empty.
//   - A row of a secret table: sha256: and its id's hash, in hex.
//   - Other text: Itself, with each byte outside A-Z a-z 0-9 - _ . : / @ + = as %XX.
//
// The partition is 0 if the policy has no partition key. Otherwise it is 1 + (CRC-32 of PART) % 16, where PART is
// the partition's value as CALLER holds it.
