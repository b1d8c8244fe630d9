package cellkey

// A count is stored under its domain, its partition and NAME:KIND[.SUFFIX]:CALLER, where NAME is the limit's. KIND is
// one of these:
//
//   - c, f or s, and the period, such as c1m or f1d: A clock, first-use or sliding window. @ZONE follows if it has a
//     zone, and + if it renews.
//   - b: A bucket.
//   - n, o: concurrent and open slots.
//   - d, p: A cooldown, a penalty.
//   - w: A balance: all that was spent. Its suffix credit has all that was added, and topup-HASH what one id added, by
//     the first 16 bytes of its SHA-256, in hex. All three end at 2^53 − 1.
//
// SUFFIX names a limit's further counts: hold, over, runN and stepN. A period of its history has the counters usedEND,
// backEND (refunds) and carriedEND (the part of used that was copied from the limit's count), where END is the period's
// end. They only grow, and last until keep after it. A clock window with notify copies its count to tallyEND-ALLOW,
// where ALLOW is the allowance, which lasts for up to an hour after END. With notify and reserve, the suffix
// reserved has what requests in flight hold of the count.
//
// CALLER is the values of per, joined with commas:
//
//   - An address: Itself, or for IPv6 its prefix, such as 2001:db8::/64.
//   - Text that a client sent, or any over 80 bytes: # and the first 12 bytes of its SHA-256, in base64url. Empty text
//     stays empty.
//   - A row of a secret table: sha256: and its id's hash, in hex.
//   - Other text: Itself, with each byte outside A-Z a-z 0-9 - _ . : / @ + = as %XX.
//
// The partition is 0 or, if the policy has a partition, 1 plus the CRC-32 of that value as it is written, modulo 16.
