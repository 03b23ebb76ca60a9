#include "support.h"

#include <dirent.h>
#include <stdatomic.h>

static atomic_int failures;

void check_equal(long actual, long expected, const char *what, const char *file, int line) {
    if (actual != expected) {
        printf("%s:%d: %s is %ld, not %ld\n", file, line, what, actual, expected);
        failures++;
    }
}

int failure_count(void) { return failures; }

void put(Bytes *bytes, const void *data, size_t size) {
    if (size > sizeof bytes->data - bytes->size) abort();
    memcpy(bytes->data + bytes->size, data, size);
    bytes->size += size;
}

void put_byte(Bytes *bytes, unsigned value) { put(bytes, &(uint8_t){(uint8_t)value}, 1); }

static void put_le(Bytes *bytes, uint64_t value, int width) {
    for (int i = 0; i < width; i++) put_byte(bytes, (unsigned)(value >> 8 * i));
}

static void put_map(Bytes *bytes, unsigned count) { put_byte(bytes, 0x80 | count); }

static void put_array(Bytes *bytes, unsigned count) { put_byte(bytes, 0x90 | count); }

static void put_text(Bytes *bytes, const char *text) {
    put_byte(bytes, 0xd9);
    put_byte(bytes, (unsigned)strlen(text));
    put(bytes, text, strlen(text));
}

static void put_text_field(Bytes *bytes, const char *name, const char *text) {
    put_text(bytes, name);
    put_text(bytes, text);
}

static void put_number_field(Bytes *bytes, const char *name, uint64_t value) {
    put_text(bytes, name);
    put_byte(bytes, 0xcf);
    for (int i = 7; i >= 0; i--) put_byte(bytes, (unsigned)(value >> 8 * i));
}

void write_file(const char *path, const void *data, size_t size) {
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(data, 1, size, file) != size || fclose(file)) abort();
}

/* A zstd region of one frame, whose one block is stored raw. */
static void put_zstd_region(Bytes *bytes, const Archive *archive) {
    size_t size = strlen(archive->content);
    put_le(bytes, 1, 4);
    put_le(bytes, archive->chain_size ? archive->chain_size : 9 + size, 4);
    put_le(bytes, 0xFD2FB528, 4);
    put_byte(bytes, 0x20);
    put_byte(bytes, (unsigned)size);
    put_le(bytes, size << 3 | (archive->bad_frame ? 7 : 1), 3); /* block type 3 is reserved */
    put(bytes, archive->content, size);
}

static void put_entries(Bytes *toc, const Archive *archive) {
    uint64_t size = strlen(archive->content) + archive->hole;
    put_text(toc, "toc");
    put_map(toc, 1);
    put_text(toc, archive->key);
    put_map(toc, 1);
    put_text(toc, archive->target);
    put_map(toc, archive->checksum ? 4 : 3);
    put_text_field(toc, "type", "hsaco");
    put_number_field(toc, "ordinal", archive->ordinal);
    put_number_field(toc, "original_size", archive->declared_size ? archive->declared_size : size);
    if (archive->checksum) put_number_field(toc, "checksum", archive->checksum);
}

static Bytes table_of_contents(const Archive *archive, bool framed, uint64_t payload_size) {
    Bytes toc = {0};
    put_map(&toc, framed ? 8 : 7);
    put_number_field(&toc, "format_version", 1);
    put_text_field(&toc, "group_name", "test");
    put_text_field(&toc, "gfx_arch_family", "any");
    put_text(&toc, "gfx_arches");
    put_array(&toc, 1);
    put_text(&toc, archive->target);
    put_entries(&toc, archive);
    put_text_field(&toc, "compression_scheme", archive->scheme);
    if (!framed) {
        put_text(&toc, "blobs");
        put_array(&toc, 1);
        put_map(&toc, 2);
    }
    put_number_field(&toc, framed ? "zstd_offset" : "offset", 64);
    put_number_field(&toc, framed ? "zstd_size" : "size", payload_size);
    return toc;
}

void write_archive(const char *path, Archive archive) {
    if (!archive.key) archive.key = "lib#0";
    if (!archive.target) archive.target = "gfx900";
    if (!archive.content) archive.content = "code";
    if (!archive.scheme) archive.scheme = "none";
    bool framed = strcmp(archive.scheme, "zstd-per-kernel") == 0;

    Bytes payload = {0}, head = {0};
    if (framed) put_zstd_region(&payload, &archive);
    else put(&payload, archive.content, strlen(archive.content));
    uint64_t payload_size = payload.size + archive.hole;
    put(&head, "KPAK\1\0\0\0", 8);
    put_le(&head, 64 + payload_size, 8);
    head.size = 64;
    put(&head, payload.data, payload.size);
    write_file(path, head.data, head.size);

    Bytes toc = table_of_contents(&archive, framed, payload_size);
    FILE *file = fopen(path, "r+b");
    if (!file || fseek(file, (long)(64 + payload_size), SEEK_SET)) abort();
    if (fwrite(toc.data, 1, toc.size, file) != toc.size || fclose(file)) abort();
}

Bytes marker(const char *kernel_name, const char *const *paths) {
    Bytes bytes = {0};
    unsigned count = 0;
    while (paths[count]) count++;
    put_map(&bytes, 2);
    put_text_field(&bytes, "kernel_name", kernel_name);
    put_text(&bytes, "kpack_search_paths");
    put_array(&bytes, count);
    for (unsigned i = 0; i < count; i++) put_text(&bytes, paths[i]);
    return bytes;
}

static void check_outputs(int code, const void *data, size_t size, const char *expected) {
    if (code != KPACK_SUCCESS) CHECK(data == UNTOUCHED && size == UNTOUCHED_SIZE);
    else if (expected) CHECK(size == strlen(expected) && memcmp(data, expected, size) == 0);
}

int fetch(kpack_archive_t archive, const char *key, const char *target, const char *expected) {
    void *data = UNTOUCHED;
    size_t size = UNTOUCHED_SIZE;
    int code = kpack_get_kernel(archive, key, target, &data, &size);
    check_outputs(code, data, size, expected);
    if (code == KPACK_SUCCESS) kpack_free_kernel(data);
    return code;
}

int load(kpack_cache_t cache, const void *marker, const char *binary, uint32_t index,
         const char *const *targets, const char *expected) {
    void *data = UNTOUCHED;
    size_t size = UNTOUCHED_SIZE, count = 0;
    while (targets[count]) count++;
    int code = kpack_load_code_object(cache, marker, binary, index, targets, count, &data, &size);
    check_outputs(code, data, size, expected);
    if (code == KPACK_SUCCESS) kpack_free_code_object(data);
    return code;
}

kpack_cache_t new_cache(void) {
    kpack_cache_t cache = NULL;
    EXPECT(kpack_cache_create(&cache), KPACK_SUCCESS);
    return cache;
}

void write_numbered(int n) {
    char target[16], path[64];
    snprintf(target, sizeof target, "gfx%d", 2000 + n);
    snprintf(path, sizeof path, "many_%s.kpack", target);
    write_archive(path, (Archive){.target = target, .content = target, .scheme = "zstd-per-kernel"});
}

int load_numbered(kpack_cache_t cache, int n, const char *expected) {
    char target[16];
    snprintf(target, sizeof target, "gfx%d", 2000 + n);
    Bytes pattern = marker("lib", PATHS("many_@GFXARCH@.kpack"));
    return load(cache, pattern.data, "lib.so", 0, TARGETS(target), expected ? expected : target);
}

int descriptor_count(void) {
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

rlim_t set_limit(int resource, rlim_t value) {
    struct rlimit limit;
    EXPECT(getrlimit(resource, &limit), 0);
    rlim_t old = limit.rlim_cur;
    limit.rlim_cur = value;
    EXPECT(setrlimit(resource, &limit), 0);
    return old;
}
