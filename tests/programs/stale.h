// Memory that a program has not set, as a test can rely on it: it differs between variants.
#pragma once

#include "check.h"

// Fills `size` bytes with a byte of this variant's own, which is never 0.
static inline void *make_stale(void *bytes, size_t size) {
    uint64_t hash = ((uintptr_t)make_stale >> 12) * 0x9e3779b97f4a7c15;
    for (size_t i = 0; i < size; i++) ((char *)bytes)[i] = (hash >> (32 + i % 4 * 8)) | 1;
    return bytes;
}

#define STALE(type) ((type *)make_stale(malloc(sizeof(type)), sizeof(type)))

// Whether the bytes of `buffer` from `start` to `end` are still as `make_stale` left them in this variant.
static inline int is_stale(const void *buffer, size_t start, size_t end) {
    return !memcmp((char *)buffer + start, (char *)make_stale(malloc(end), end) + start, end - start);
}
