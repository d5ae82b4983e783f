// Memory that grows: text, with JSON's strings and numbers, and lists. Each starts as all zeros.
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "library.h"

#define LIKE_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

typedef struct {
    char *data; // with a NUL after it
    size_t size, room;
} Text;

typedef struct {
    void **items;
    size_t count, room;
} List;

#define FOR_EACH(type, item, list)                                                                                     \
    for (size_t item##_at = 0; item##_at < (list).count; item##_at++)                                                  \
        for (type *item = (list).items[item##_at]; item; item = NULL)

__attribute__((returns_nonnull)) void *allocate(size_t size); // zeros
void append(List *list, void *item);
void free_list(List *list);

void add_bytes(Text *text, const void *bytes, size_t size);
void add_formatted(Text *text, const char *format, va_list arguments);
LIKE_PRINTF(2) void add(Text *text, const char *format, ...);
void add_comma(Text *text); // unless an array or an object has just been opened
void add_string(Text *text, WGPUStringView string);
void add_number(Text *text, double number);
void add_label(Text *text, WGPUStringView label);
void free_text(Text *text);
const char *string_of(const Text *text);

WGPUStringView view_of(const char *string);
size_t length_of(WGPUStringView string);
uint64_t hash_of(const void *bytes, size_t size);
