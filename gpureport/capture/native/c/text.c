#include "text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *checked(void *memory) {
    if (memory) return memory;
    (void)fputs("gpureport: the recorder is out of memory\n", stderr);
    abort();
}

void *allocate(size_t size) { return checked(calloc(1, size ? size : 1)); }

void append(List *list, void *item) {
    if (list->count == list->room) {
        list->room = 2 * list->room + 4;
        list->items = (void **)checked(realloc((void *)list->items, list->room * sizeof(void *)));
    }
    list->items[list->count++] = item;
}

void free_list(List *list) {
    free((void *)list->items);
    *list = (List){0};
}

static void reserve(Text *text, size_t more) {
    if (text->data && text->size + more < text->room) return;
    text->room = 2 * text->size + more + 128;
    text->data = checked(realloc(text->data, text->room));
}

void add_bytes(Text *text, const void *bytes, size_t size) {
    reserve(text, size);
    if (size) memcpy(text->data + text->size, bytes, size);
    text->size += size;
    text->data[text->size] = '\0';
}

void add_formatted(Text *text, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    reserve(text, strlen(format));
    size_t size = vsnprintf(text->data + text->size, text->room - text->size, format, arguments);
    if (text->size + size >= text->room) {
        reserve(text, size);
        (void)vsnprintf(text->data + text->size, size + 1, format, again);
    }
    text->size += size;
    va_end(again);
}

void add(Text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add_formatted(text, format, arguments);
    va_end(arguments);
}

void add_comma(Text *text) {
    if (text->size && !strchr("[{", text->data[text->size - 1])) add_bytes(text, ",", 1);
}

// Of the UTF-8 character that starts here, or 0 if none does.
static size_t character_size(const unsigned char *at, size_t left) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (*at < 0x80) return 1;
    size_t size = *at >= 0xF8 ? 0 : *at >= 0xF0 ? 4 : *at >= 0xE0 ? 3 : *at >= 0xC0 ? 2 : 0;
    if (!size || size > left) return 0;
    uint32_t code = *at & (0x7FU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((at[i] & 0xC0) != 0x80) return 0;
        code = code << 6 | (at[i] & 0x3F);
    }
    return code >= least[size] && code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF) ? size : 0;
}

void add_string(Text *text, WGPUStringView string) {
    const unsigned char *at = (const unsigned char *)string.data;
    add_bytes(text, "\"", 1);
    for (size_t left = length_of(string); left;) {
        size_t size = character_size(at, left);
        if (!size || *at < ' ' || *at == '"' || *at == '\\') {
            add(text, "\\u%04x", size ? *at : 0xFFFD);
            size = 1;
        } else {
            add_bytes(text, at, size);
        }
        at += size;
        left -= size;
    }
    add_bytes(text, "\"", 1);
}

void add_number(Text *text, double number) {
    char digits[40]; // JSON has no infinity, and the program's locale may have another decimal point
    (void)snprintf(digits, sizeof digits, "%.17g", isfinite(number) ? number : 3.4e38);
    size_t whole = strspn(digits, "-+e0123456789");
    add_bytes(text, digits, whole);
    if (digits[whole]) add(text, ".%s", strpbrk(digits + whole, "0123456789"));
}

void add_label(Text *text, WGPUStringView label) {
    if (!length_of(label)) return;
    add(text, ",\"label\":");
    add_string(text, label);
}

void free_text(Text *text) {
    free(text->data);
    *text = (Text){0};
}

const char *string_of(const Text *text) { return text->data ? text->data : ""; }

WGPUStringView view_of(const char *string) { return (WGPUStringView){(char *)string, strlen(string)}; }

size_t length_of(WGPUStringView string) {
    if (!string.data) return 0;
    return string.length == SIZE_MAX ? strlen(string.data) : string.length;
}

uint64_t hash_of(const void *bytes, size_t size) {
    uint64_t hash = size;
    for (size_t at = 0; at < size; at += sizeof hash) {
        uint64_t word = 0;
        if (size - at >= sizeof word)
            memcpy(&word, (const char *)bytes + at, sizeof word);
        else
            memcpy(&word, (const char *)bytes + at, size - at);
        hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
        hash ^= hash >> 29;
    }
    return hash;
}
