/* Does for a split DLL what HIP does, and writes each object to a file named by its index.
 *
 *   load DLL ISA [ansi]
 *
 * With "ansi" it passes the path as HIP does, in the ANSI code page. */
#include <rocm_kpack/kpack.h>
#include <rocm_kpack/kpack_ext.h>

#include <stdio.h>
#include <windows.h>

struct Wrapper {
    char magic[4];
    unsigned version;
    const char *marker;
    unsigned long long index;
};

static int fail(const char *step) {
    fprintf(stderr, "%s: %s\n", step, kpack_last_error());
    return 1;
}

int wmain(int count, wchar_t **words) {
    HMODULE dll = count >= 3 ? LoadLibraryW(words[1]) : NULL;
    kpack_cache_t cache;
    if (!dll || kpack_cache_create(&cache)) return fail("start");
    char isa[100], path[4096], name[32];
    snprintf(isa, sizeof isa, "%ls", words[2]);
    const char *isas[] = {isa};
    const struct Wrapper **wrapper = (const struct Wrapper **)GetProcAddress(dll, "register_all")();
    if (kpack_discover_binary_path(&cache, path, sizeof path, NULL) != KPACK_ERROR_PATH_DISCOVERY_FAILED)
        return fail("a stack address");
    for (; *wrapper; wrapper++) {
        size_t offset, size;
        void *code;
        unsigned index = (*wrapper)->index;
        if (kpack_discover_binary_path(*wrapper, path, sizeof path, &offset)) return fail("discover");
        if (count > 3 && !GetModuleFileNameA(dll, path, sizeof path)) return fail("name");
        if (kpack_load_code_object(cache, (*wrapper)->marker, path, index, isas, 1, &code, &size))
            return fail("load");
        snprintf(name, sizeof name, "%u.hsaco", index);
        FILE *file = fopen(name, "wb");
        if (!file || fwrite(code, 1, size, file) != size || fclose(file)) return fail("write");
        kpack_free_code_object(code);
        printf("%u\n", (unsigned)offset);
    }
    kpack_cache_destroy(cache);
    return 0;
}
