/* Tests and arithmetic on single values: text, UUIDs, decimals and the keys of a map. */
#include <stdlib.h>
#include <string.h>

#include "decoder.h"

typedef unsigned __int128 Magnitude;

/* As strict as Python: no overlong form, no surrogate, nothing above U+10FFFF. */
bool is_utf8(const uint8_t *bytes, size_t size) {
    size_t at = 0;
    while (at < size) {
        uint64_t eight;
        if (size - at >= sizeof eight) {
            memcpy(&eight, bytes + at, sizeof eight);
            if (!(eight & 0x8080808080808080)) {
                at += sizeof eight;
                continue;
            }
        }
        uint8_t lead = bytes[at++];
        if (lead < 0x80) continue;
        size_t more = lead >= 0xF0 ? 3 : lead >= 0xE0 ? 2 : 1;
        if (lead < 0xC2 || lead > 0xF4 || size - at < more) return false;
        uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
        uint8_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
        for (; more; more--, at++, low = 0x80, high = 0xBF)
            if (bytes[at] < low || bytes[at] > high) return false;
    }
    return true;
}

bool is_uuid(const uint8_t *bytes, size_t size) {
    static const char layout[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    if (size != sizeof layout - 1) return false;
    /* No early exit: whether a digit or a letter comes next is a branch that no processor can predict. */
    bool fits = true;
    for (size_t at = 0; at < size; at++) {
        bool hex = ((uint8_t)(bytes[at] - '0') < 10) | ((uint8_t)((bytes[at] | 0x20) - 'a') < 6);
        fits &= layout[at] == '-' ? bytes[at] == '-' : hex;
    }
    return fits;
}

static Magnitude ten_to_the(int64_t exponent) {
    Magnitude power = 1;
    for (Magnitude square = 10; exponent; exponent >>= 1, square *= square)
        if (exponent & 1) power *= square;
    return power;
}

static Magnitude magnitude_of(__int128 number) { return number < 0 ? -(Magnitude)number : (Magnitude)number; }

/* Sets the value's number from its big-endian bytes. A type wider than 128 bits leaves its large values to Python. */
Outcome decimal_read(Value *value, int64_t precision) {
    if (!value->size) return UNSOUND;
    Outcome too_large = precision > DECIMAL_DIGITS ? REFERRED : UNSOUND;
    __int128 number = (int8_t)value->bytes[0];
    for (size_t at = 1; at < value->size; at++) {
        if (number >> 119 != 0 && number >> 119 != -1) return too_large;
        number = (__int128)((Magnitude)number << 8 | value->bytes[at]);
    }
    value->number = number;
    Magnitude limit = ten_to_the(precision > DECIMAL_DIGITS ? DECIMAL_DIGITS : precision);
    return magnitude_of(number) < limit ? FINE : too_large;
}

/* Multiplies by ten to the `shift`, rounding a half to even. False where the result has too many digits. */
bool decimal_shift(__int128 *number, int64_t shift) {
    Magnitude magnitude = magnitude_of(*number);
    if (shift >= 0) {
        if (magnitude >= ten_to_the(DECIMAL_DIGITS - shift)) return false;
        magnitude *= ten_to_the(shift);
    } else if (shift < -DECIMAL_DIGITS) {
        magnitude = 0;
    } else {
        Magnitude unit = ten_to_the(-shift), rest = magnitude % unit;
        magnitude /= unit;
        magnitude += rest > unit / 2 || (rest == unit / 2 && magnitude & 1);
    }
    *number = *number < 0 ? -(__int128)magnitude : (__int128)magnitude;
    return true;
}

/* FNV-1a. A collision only refers a record to Python, which compares the keys themselves. */
uint64_t hash_of(const uint8_t *bytes, size_t size) {
    uint64_t hash = 0xCBF29CE484222325;
    for (size_t at = 0; at < size; at++) hash = (hash ^ bytes[at]) * 0x100000001B3;
    return hash;
}

static int by_size(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

bool has_repeats(uint64_t *hashes, size_t count) {
    /* Most maps are so small that comparing every pair beats sorting. */
    size_t reach = count;
    if (count > 16) {
        qsort(hashes, count, sizeof *hashes, by_size);
        reach = 1;
    }
    for (size_t first = 0; first < count; first++)
        for (size_t second = first + 1; second < count && second - first <= reach; second++)
            if (hashes[first] == hashes[second]) return true;
    return false;
}
