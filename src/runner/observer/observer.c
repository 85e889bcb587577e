/* Notes which files a process and its children touch. It is loaded through LD_PRELOAD.
 *
 * It only watches. Every wrapper returns what the real function returned, with its errno. It takes
 * no lock and allocates nothing, so it is safe in threads, forks and signal handlers. Notes go to
 * shared memory, which no full disk can fail and which needs no reader. region.py has the layout.
 */
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

_Static_assert(sizeof(void *) == 8, "struct stat must be the kernel's own");

enum { SLOTS = 1 << 22, PROBES = 64, RING = 1 << 28, ALIGN = 64 };

struct region {
    uint64_t head, tail, lost, epoch, has_links;
    char padding[4096 - 40];
    uint64_t seen[SLOTS];
    char ring[RING];
};

struct event {
    uint64_t mark; /* its place in the stream plus one, written last */
    int64_t size, mtime_ns, ctime_ns;
    uint64_t inode;
    uint16_t length;
    char kind, type, is_relative, padding[3];
};

/* The kinds of event; accesses.py says what each means. */
enum {
    READ = 'R', WRITTEN = 'W', APPENDED = 'A', LISTED = 'L', PRESENT = 'P', MISSING = 'M',
    DELETED = 'D', CREATED = 'C', EXECUTED = 'X', STARTING = 'S', UNOBSERVED = 'U',
    GLOBBED = 'G', LOADED = 'O', VARIABLE = 'V', DOUBT = '!'
};

static const char MESSAGE[] = "/\001runner/";
static struct region *region;
static uint64_t cwd_hash; /* 0 while it is unknown */
static int (*python_is_ready)(void);
static struct link_map *objects;
static __thread int muted __attribute__((tls_model("initial-exec")));

static uint64_t hash_of(uint64_t hash, const char *text, size_t length) {
    for (size_t done = 0; done < length; done += 8) {
        uint64_t word = 0;
        if (length - done >= 8) memcpy(&word, text + done, 8);
        else for (size_t i = done; i < length; i++) word = word << 8 | (unsigned char)text[i];
        __uint128_t product = (__uint128_t)(hash ^ word ^ 0x2d358dccaa6c78a5) * 0x8bb84b93962eacc9;
        hash = (uint64_t)product ^ (uint64_t)(product >> 64);
    }
    return (hash + length) | 1ULL << 63;
}

static int is_new(struct region *shared, uint64_t hash) {
    for (unsigned probe = 0; probe < PROBES; probe++) {
        uint64_t *slot = &shared->seen[(hash + probe) % SLOTS];
        uint64_t found = __atomic_load_n(slot, __ATOMIC_RELAXED);
        if (!found && __atomic_compare_exchange_n(slot, &found, hash, 0, __ATOMIC_RELAXED,
                                                  __ATOMIC_RELAXED))
            return 1;
        if (found == hash) return 0;
    }
    return 1;
}

static void put(struct region *shared, uint64_t place, const char *bytes, size_t length) {
    size_t start = place % RING, first = length < RING - start ? length : RING - start;
    memcpy(shared->ring + start, bytes, first);
    memcpy(shared->ring, bytes + first, length - first);
}

/* Writes a descriptor's path into `buffer`, and returns its length or -1. */
static long path_of(int descriptor, char *buffer) {
    if (descriptor == AT_FDCWD) return syscall(SYS_getcwd, buffer, PATH_MAX) - 1;
    char link[32] = "/proc/self/fd/", *end = link + strlen(link);
    for (int rest = descriptor; rest >= 10; rest /= 10) end++;
    do *end-- = (char)('0' + descriptor % 10); while ((descriptor /= 10) > 0);
    return syscall(SYS_readlinkat, AT_FDCWD, link, buffer, PATH_MAX);
}

static void append(struct region *shared, struct event event, const char *folder, size_t before,
                   const char *path) {
    size_t length = strlen(path), joint = before && length;
    event.length = (uint16_t)(before + joint + length);
    uint64_t size = (sizeof event + event.length + ALIGN - 1) / ALIGN * ALIGN;
    uint64_t place = __atomic_load_n(&shared->head, __ATOMIC_RELAXED);
    do {
        if (place + size - __atomic_load_n(&shared->tail, __ATOMIC_ACQUIRE) > RING) {
            shared->lost = 1;
            return;
        }
    } while (!__atomic_compare_exchange_n(&shared->head, &place, place + size, 1, __ATOMIC_RELAXED,
                                          __ATOMIC_RELAXED));
    put(shared, place + 8, (char *)&event + 8, sizeof event - 8);
    put(shared, place + sizeof event, folder, before);
    put(shared, place + sizeof event + before, "/", joint);
    put(shared, place + sizeof event + before + joint, path, length);
    uint64_t *mark = (void *)(shared->ring + place % RING);
    __atomic_store_n(mark, place + 1, __ATOMIC_RELEASE);
}

static struct event event_of(char kind, int folder, const char *path, int descriptor) {
    struct event event = {.kind = kind, .size = -1};
    struct stat status;
    long failed = -1;
    if (descriptor >= 0) failed = syscall(SYS_fstat, descriptor, &status);
    else if (kind != MISSING) failed = syscall(SYS_newfstatat, folder, *path ? path : ".", &status, 0);
    if (!failed) {
        event.size = status.st_size;
        event.mtime_ns = status.st_mtim.tv_sec * 1000000000LL + status.st_mtim.tv_nsec;
        event.ctime_ns = status.st_ctim.tv_sec * 1000000000LL + status.st_ctim.tv_nsec;
        event.inode = status.st_ino;
        event.type = S_ISREG(status.st_mode) ? 'f' : S_ISDIR(status.st_mode) ? 'd' : 'o';
    }
    return event;
}

/* Kept apart, so that only a relative path costs a small stack the room for another. */
__attribute__((noinline)) static void note_relative(struct region *shared, uint64_t hash, char kind,
                                                    int folder, const char *path, int descriptor) {
    char buffer[PATH_MAX];
    long length = path_of(folder, buffer);
    if (length <= 0 || buffer[0] != '/') return;
    uint64_t base = hash_of(0, buffer, (size_t)length);
    /* A child of vfork shares its parent's memory, though not its folder. */
    if (folder == AT_FDCWD && kind != STARTING && kind != UNOBSERVED) cwd_hash = base;
    if (!is_new(shared, hash_of(hash, (char *)&base, 8))) return;
    struct event event = event_of(kind, folder, path, descriptor);
    event.is_relative = folder == AT_FDCWD;
    append(shared, event, buffer, length > 1 ? (size_t)length : !*path, path);
}

static int was_seen(struct region *shared, uint64_t hash) {
    uint64_t found = 1;
    for (unsigned probe = 0; probe < PROBES && found && found != hash; probe++)
        found = __atomic_load_n(&shared->seen[(hash + probe) % SLOTS], __ATOMIC_RELAXED);
    return found == hash;
}

static void note_always(char kind, int folder, const char *path, int descriptor) {
    struct region *shared = region;
    size_t length = shared && path ? strlen(path) : PATH_MAX;
    if (length >= PATH_MAX) return;
    int error = errno;
    uint64_t epoch = kind == LOADED ? 0 : shared->epoch, base = cwd_hash;
    uint64_t hash = hash_of(epoch << 8 | (uint64_t)kind, path, length);
    if (path[0] == '/' || kind == VARIABLE || kind == DOUBT) {
        if (is_new(shared, hash))
            append(shared, event_of(kind, AT_FDCWD, path, descriptor), "", 0, path);
    } else if (folder != AT_FDCWD || !base || !was_seen(shared, hash_of(hash, (char *)&base, 8))) {
        note_relative(shared, hash, kind, folder, path, descriptor);
    }
    errno = error;
}

static void note(char kind, int folder, const char *path, int descriptor) {
    if (!muted) note_always(kind, folder, path, descriptor);
}

/* A link that the run has made may be gone by the time that anyone asks where it led. */
__attribute__((noinline)) static void note_target(const char *path, int folder, int descriptor) {
    char buffer[PATH_MAX + 1];
    int error = errno;
    uint64_t hash = hash_of(region->epoch + region->has_links + (uint64_t)folder, path, strlen(path));
    long length = is_new(region, hash ^ cwd_hash << 1) ? path_of(descriptor, buffer) : -1;
    if (length > 0 && buffer[0] == '/') {
        buffer[length] = 0;
        note(READ, AT_FDCWD, buffer, descriptor);
    }
    errno = error;
}

/* The dynamic loader opens these through calls of its own, which can't be wrapped. */
static void note_objects(void) {
    for (struct link_map *each = objects; each; each = each->l_next)
        if (each->l_name && strchr(each->l_name, '/')) note_always(LOADED, AT_FDCWD, each->l_name, -1);
}

/* Notes a path that a call has found or, if it failed for that reason, has not. */
static void note_lookup(int is_found, char kind, int folder, const char *path) {
    if (is_found) note(kind, folder, path, -1);
    else if (errno == ENOENT || errno == ENOTDIR) note(MISSING, folder, path, -1);
}

static int note_open(int descriptor, int folder, const char *path, int flags) {
    int mode = flags & O_ACCMODE;
    if (descriptor < 0) {
        if (!(flags & O_CREAT)) note_lookup(0, READ, folder, path);
    } else if (flags & (O_PATH | O_DIRECTORY)) {
        note(PRESENT, folder, path, -1);
    } else {
        int is_read = mode != O_WRONLY && !(flags & (O_TRUNC | O_EXCL));
        if (is_read) note(READ, folder, path, descriptor);
        if (is_read && region && region->has_links) note_target(path, folder, descriptor);
        if (mode != O_RDONLY)
            note(flags & O_APPEND ? APPENDED : WRITTEN, folder, path, descriptor);
    }
    return descriptor;
}

static void *note_stream(void *stream, const char *path, const char *mode) {
    extern int fileno(void *);
    if (region && path) {
        int flags = *mode == 'w' ? O_CREAT | O_TRUNC : *mode == 'a' ? O_CREAT | O_APPEND : 0;
        flags |= strchr(mode, '+') ? O_RDWR : flags ? O_WRONLY : O_RDONLY;
        note_open(stream ? fileno(stream) : -1, AT_FDCWD, path, flags);
    }
    return stream;
}

static void note_listing(int is_found, int folder, const char *path) {
    /* Until Python is up, it lists only its own import path. */
    if (!python_is_ready || python_is_ready()) note_lookup(is_found, LISTED, folder, path);
}

static void note_start(const char *program, char *const environment[], int searches) {
    int needed = 2;
    for (char *const *each = environment; each && *each; each++)
        needed -= !strncmp(*each, "RUNNER_OBSERVER=", 16) ||
                  (!strncmp(*each, "LD_PRELOAD=", 11) && strstr(*each, "observer"));
    char kind = needed ? UNOBSERVED : STARTING;
    struct region *shared = region;
    if (!searches || !program || strchr(program, '/')) note(kind, AT_FDCWD, program, -1);
    else if (shared && !muted && is_new(shared, hash_of((uint64_t)kind, program, strlen(program))))
        append(shared, (struct event){.kind = kind}, "", 0, program);
}

/* Under a tight `ulimit -v`, the region would take room that the program needs. */
static int has_room(void) {
    struct rlimit limit;
    return getrlimit(RLIMIT_AS, &limit) || limit.rlim_cur >= 8ULL * RING;
}

static void attach(const char *path) {
    if (!path || !has_room()) return;
    long descriptor = syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC);
    struct stat status;
    if (descriptor < 0) return;
    if (!syscall(SYS_fstat, descriptor, &status) && status.st_size == sizeof *region) {
        void *mapped = mmap(0, sizeof *region, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE,
                            (int)descriptor, 0);
        if (mapped != MAP_FAILED) {
            madvise(mapped, sizeof *region, MADV_DONTDUMP);
            region = mapped;
        }
    }
    syscall(SYS_close, descriptor);
}

/* Takes a message from Python, which sends it as the path of `access`. */
static int receive(char kind, const char *text) {
    if (kind == '@') attach(text);
    else if (kind == '+' || kind == '-') muted += kind == '+' ? 1 : -1;
    else if (kind == '?') note_objects();
    else note_always(kind, AT_FDCWD, text, -1);
    return region ? 0 : -1;
}

static void *versioned(const char *name, const char *version) {
#ifdef __GLIBC__
    return dlvsym(RTLD_NEXT, name, version);
#else
    return (void)name, (void)version, (void *)0;
#endif
}

/* Before glibc 2.36, `dlsym` gives the oldest version of a function that has several. */
static void *next_symbol(const char *name) {
    void *found = !strncmp(name, "posix_spawn", 11) ? versioned(name, "GLIBC_2.15")
                  : !strncmp(name, "glob", 4)       ? versioned(name, "GLIBC_2.27")
                                                    : 0;
    if (!found) found = dlsym(RTLD_NEXT, name);
    dlerror();
    return found;
}

/* Defines the wrapper of a function. In its body, REAL(name) is the real one. */
#define WRAP(type, name, ...)                                                    \
    static void *real_##name;                                                    \
    __attribute__((constructor(101))) static void find_##name(void) {            \
        int error = errno;                                                       \
        real_##name = next_symbol(#name);                                        \
        errno = error;                                                           \
    }                                                                            \
    __attribute__((visibility("default"))) type wrap_##name(__VA_ARGS__) __asm__(#name); \
    type wrap_##name(__VA_ARGS__)

#define REAL(name) ((__typeof__(&wrap_##name))(real_##name ? real_##name : (find_##name(), real_##name)))

/* Another library may open a file before ours has started, from inside what `dlsym` would call. */
#define WRAP_OPEN(name, folder, parameters, arguments, mode)                     \
    WRAP(int, name, UNPACK parameters) {                                         \
        mode;                                                                    \
        if (!real_##name) return (int)syscall(SYS_openat, folder, path, flags, rights); \
        return note_open(REAL(name) arguments, folder, path, flags);             \
    }
#define UNPACK(...) __VA_ARGS__
#define GIVEN_RIGHTS                                                             \
    va_list rest;                                                                \
    va_start(rest, flags);                                                       \
    int rights = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, int) : 0; \
    va_end(rest)
#define OPEN(name) \
    WRAP_OPEN(name, AT_FDCWD, (const char *path, int flags, ...), (path, flags, rights), GIVEN_RIGHTS)
#define OPEN_AT(name) \
    WRAP_OPEN(name, folder, (int folder, const char *path, int flags, ...), \
              (folder, path, flags, rights), GIVEN_RIGHTS)
#define OPEN_2(name) \
    WRAP_OPEN(name, AT_FDCWD, (const char *path, int flags), (path, flags), int rights = 0)
#define OPEN_AT_2(name) \
    WRAP_OPEN(name, folder, (int folder, const char *path, int flags), (folder, path, flags), \
              int rights = 0)
#define CREAT(name)                                                              \
    WRAP(int, name, const char *path, mode_t rights) {                           \
        return note_open(REAL(name)(path, rights), AT_FDCWD, path, O_WRONLY | O_CREAT); \
    }
#define FOPEN(name)                                                              \
    WRAP(void *, name, const char *path, const char *mode) {                     \
        return note_stream(REAL(name)(path, mode), path, mode);                  \
    }
#define FREOPEN(name)                                                            \
    WRAP(void *, name, const char *path, const char *mode, void *stream) {       \
        return note_stream(REAL(name)(path, mode, stream), path, mode);          \
    }

OPEN(open) OPEN(open64) OPEN_AT(openat) OPEN_AT(openat64)
OPEN_2(__open_2) OPEN_2(__open64_2) OPEN_AT_2(__openat_2) OPEN_AT_2(__openat64_2)
CREAT(creat) CREAT(creat64) FOPEN(fopen) FOPEN(fopen64) FREOPEN(freopen) FREOPEN(freopen64)

/* Wraps a function that returns 0 when it succeeds, and then has done `kind` to `path`. */
#define NOTING_CALL(name, kind, folder, parameters, call)                        \
    WRAP(int, name, UNPACK parameters) {                                         \
        int result = call;                                                       \
        if ((!result || (kind == PRESENT && errno != EFAULT)) && path && *path)  \
            note_lookup(!result, kind, folder, path);                            \
        return result;                                                           \
    }
#define NOTING(name, kind, folder, parameters, arguments) \
    NOTING_CALL(name, kind, folder, parameters, REAL(name) arguments)

/* An old C library lacks some of these, and a program that asks for one by name, as Java does,
 * finds ours all the same. */
#define ANY_STAT(name, folder, flags, parameters, arguments)                     \
    NOTING_CALL(name, PRESENT, folder, parameters,                               \
                REAL(name) ? REAL(name) arguments                                \
                           : (int)syscall(SYS_newfstatat, folder, path, out, flags))
#define STAT(name, flags) ANY_STAT(name, AT_FDCWD, flags, (const char *path, void *out), (path, out))
#define OLD_STAT(name, flags) \
    ANY_STAT(name, AT_FDCWD, flags, (int version, const char *path, void *out), (version, path, out))
#define STAT_AT(name) \
    ANY_STAT(name, folder, flags, (int folder, const char *path, void *out, int flags), \
             (folder, path, out, flags))
#define OLD_STAT_AT(name) \
    ANY_STAT(name, folder, flags, (int version, int folder, const char *path, void *out, int flags), \
             (version, folder, path, out, flags))
#define ACCESS(name) NOTING(name, PRESENT, AT_FDCWD, (const char *path, int mode), (path, mode))
#define TRUNCATE(name) NOTING(name, WRITTEN, AT_FDCWD, (const char *path, off_t size), (path, size))
#define REMOVE(name) NOTING(name, DELETED, AT_FDCWD, (const char *path), (path))

STAT(stat, 0) STAT(stat64, 0) STAT(lstat, AT_SYMLINK_NOFOLLOW) STAT(lstat64, AT_SYMLINK_NOFOLLOW)
STAT_AT(fstatat) STAT_AT(fstatat64) OLD_STAT(__xstat, 0) OLD_STAT(__xstat64, 0)
OLD_STAT(__lxstat, AT_SYMLINK_NOFOLLOW) OLD_STAT(__lxstat64, AT_SYMLINK_NOFOLLOW)
OLD_STAT_AT(__fxstatat) OLD_STAT_AT(__fxstatat64) ACCESS(eaccess) ACCESS(euidaccess)
TRUNCATE(truncate) TRUNCATE(truncate64) REMOVE(unlink) REMOVE(rmdir) REMOVE(remove)
NOTING(faccessat, PRESENT, folder, (int folder, const char *path, int mode, int flags),
       (folder, path, mode, flags))
NOTING(unlinkat, DELETED, folder, (int folder, const char *path, int flags), (folder, path, flags))
NOTING(mkdir, CREATED, AT_FDCWD, (const char *path, mode_t rights), (path, rights))
NOTING(mkdirat, CREATED, folder, (int folder, const char *path, mode_t rights), (folder, path, rights))
#define LINKING(name, folder, parameters, arguments)                             \
    WRAP(int, name, UNPACK parameters) {                                         \
        int result = REAL(name) arguments;                                       \
        if (!result && region && !muted) {                                       \
            __atomic_add_fetch(&region->has_links, 1, __ATOMIC_RELAXED);         \
            note(CREATED, folder, path, -1);                                     \
        }                                                                        \
        return result;                                                           \
    }
LINKING(symlink, AT_FDCWD, (const char *target, const char *path), (target, path))
LINKING(symlinkat, folder, (const char *target, int folder, const char *path), (target, folder, path))

#define TEMPORARY(name, parameters, arguments)                                   \
    WRAP(int, name, UNPACK parameters) {                                         \
        return note_open(REAL(name) arguments, AT_FDCWD, path, O_RDWR | O_CREAT | O_EXCL); \
    }
#define TEMPORARIES(end)                                                         \
    TEMPORARY(mkstemp##end, (char *path), (path))                                \
    TEMPORARY(mkostemp##end, (char *path, int flags), (path, flags))             \
    TEMPORARY(mkstemps##end, (char *path, int suffix), (path, suffix))           \
    TEMPORARY(mkostemps##end, (char *path, int suffix, int flags), (path, suffix, flags))
TEMPORARIES() TEMPORARIES(64)

WRAP(char *, mkdtemp, char *path) {
    char *made = REAL(mkdtemp)(path);
    if (made) note(CREATED, AT_FDCWD, made, -1);
    return made;
}

#define READLINK(name, folder, parameters, arguments)                            \
    WRAP(ssize_t, name, UNPACK parameters) {                                     \
        ssize_t length = REAL(name) arguments;                                   \
        if (length >= 0 && *path) note(PRESENT, folder, path, -1);               \
        return length;                                                           \
    }
READLINK(readlink, AT_FDCWD, (const char *path, char *out, size_t size), (path, out, size))
READLINK(readlinkat, folder, (int folder, const char *path, char *out, size_t size),
         (folder, path, out, size))

/* Rust looks for this one by name, so it must work under a C library that lacks it. */
WRAP(int, statx, int folder, const char *path, int flags, unsigned mask, void *out) {
    int result = REAL(statx) ? REAL(statx)(folder, path, flags, mask, out)
                             : (int)syscall(SYS_statx, folder, path, flags, mask, out);
    if ((!result || errno != EFAULT) && path && *path) note_lookup(!result, PRESENT, folder, path);
    return result;
}

WRAP(int, access, const char *path, int mode) {
    int result = REAL(access)(path, mode);
    if (result && errno == EFAULT) return result;
    if (!strncmp(path, MESSAGE, sizeof MESSAGE - 1) && path[sizeof MESSAGE - 1])
        return receive(path[sizeof MESSAGE - 1], path + sizeof MESSAGE);
    note_lookup(!result, PRESENT, AT_FDCWD, path);
    return result;
}

/* Wraps a function that gives the content of `old` the name `path`. */
#define NAMING(name, old_folder, folder, is_moved, parameters, call)             \
    WRAP(int, name, UNPACK parameters) {                                         \
        int result = call;                                                       \
        if (!result) {                                                           \
            note(is_moved ? DELETED : READ, old_folder, old, -1);                \
            note(WRITTEN, folder, path, -1);                                     \
        }                                                                        \
        return result;                                                           \
    }
#define TWO_PATHS (const char *old, const char *path)
#define TWO_PLACES(...) (int from, const char *old, int folder, const char *path, ##__VA_ARGS__)

NAMING(rename, AT_FDCWD, AT_FDCWD, 1, TWO_PATHS, REAL(rename)(old, path))
NAMING(link, AT_FDCWD, AT_FDCWD, 0, TWO_PATHS, REAL(link)(old, path))
NAMING(renameat, from, folder, 1, TWO_PLACES(), REAL(renameat)(from, old, folder, path))
NAMING(linkat, from, folder, 0, TWO_PLACES(int flags), REAL(linkat)(from, old, folder, path, flags))
NAMING(renameat2, from, folder, 1, TWO_PLACES(unsigned flags),
       REAL(renameat2) ? REAL(renameat2)(from, old, folder, path, flags)
                       : (int)syscall(SYS_renameat2, from, old, folder, path, flags))

WRAP(void *, opendir, const char *path) {
    void *entries = REAL(opendir)(path);
    note_listing(entries != 0, AT_FDCWD, path);
    return entries;
}

WRAP(void *, fdopendir, int descriptor) {
    void *entries = REAL(fdopendir)(descriptor);
    if (entries) note_listing(1, descriptor, "");
    return entries;
}

#define SCANDIR(name)                                                            \
    WRAP(int, name, const char *path, void *found, void *filter, void *order) {  \
        int count = REAL(name)(path, found, filter, order);                      \
        note_listing(count >= 0, AT_FDCWD, path);                                \
        return count;                                                            \
    }
SCANDIR(scandir) SCANDIR(scandir64)

/* The C library lists these folders through calls of its own, which can't be wrapped. A caller that
 * brings its own functions, as `make` does, may lack the one that the newest version would call. */
enum { OWN_FUNCTIONS = 1 << 9 };
#ifdef __x86_64__
#define FIRST_VERSION "GLIBC_2.2.5"
#else
#define FIRST_VERSION "GLIBC_2.17"
#endif
#define GLOB(name)                                                               \
    WRAP(int, name, const char *pattern, int flags, void *on_error, void *found) { \
        note(GLOBBED, AT_FDCWD, pattern, -1);                                    \
        __typeof__(&wrap_##name) old = flags & OWN_FUNCTIONS ? versioned(#name, FIRST_VERSION) : 0; \
        return (old ? old : REAL(name))(pattern, flags, on_error, found);        \
    }
GLOB(glob) GLOB(glob64)

#define CHDIR(name, type)                                                        \
    WRAP(int, name, type place) {                                                \
        int result = REAL(name)(place);                                          \
        cwd_hash = 0;                                                            \
        return result;                                                           \
    }
CHDIR(chdir, const char *) CHDIR(fchdir, int)

#define EXEC(name, searches)                                                     \
    WRAP(int, name, const char *path, char *const words[]) {                     \
        note_start(path, environ, searches);                                     \
        return REAL(name)(path, words);                                          \
    }
#define EXEC_WITH(name, searches)                                                \
    WRAP(int, name, const char *path, char *const words[], char *const environment[]) { \
        note_start(path, environment, searches);                                 \
        return REAL(name)(path, words, environment);                             \
    }
#define SPAWN(name, searches)                                                    \
    WRAP(int, name, pid_t *pid, const char *path, void *actions, void *options,  \
         char *const words[], char *const environment[]) {                       \
        note_start(path, environment, searches);                                 \
        return REAL(name)(pid, path, actions, options, words, environment);      \
    }
EXEC(execv, 0) EXEC(execvp, 1) EXEC_WITH(execve, 0) EXEC_WITH(execvpe, 1)
SPAWN(posix_spawn, 0) SPAWN(posix_spawnp, 1)

/* Trainings ask git for the project's state to log it, and git then looks at every file there. */
static int asks_git_for_state(char **words) {
    static const char *const commands[] = {"status", "describe", "diff", "diff-index", "diff-files"};
    int is_asked = 0;
#ifndef __GLIBC__
    return 0; /* No other C library gives a constructor the words. */
#endif
    if (strcmp(program_invocation_short_name, "git")) return 0;
    for (words++; *words && **words == '-'; words++)
        if (words[1] && (!strcmp(*words, "-C") || !strcmp(*words, "-c"))) words++;
    for (size_t i = 0; *words && i < sizeof commands / sizeof *commands; i++)
        is_asked |= !strcmp(*words, commands[i]);
    for (; *words; words++)
        if (!strcmp(*words, "--no-index")) return 0;
    return is_asked;
}

__attribute__((constructor(102))) static void start(int count, char **words) {
    int error = errno;
    if (!(python_is_ready = (int (*)(void))dlsym(RTLD_DEFAULT, "Py_IsInitialized"))) dlerror();
    attach(getenv("RUNNER_OBSERVER"));
    note(EXECUTED, AT_FDCWD, (const char *)getauxval(AT_EXECFN), -1);
    if (count && asks_git_for_state(words)) region = 0;
    void *program = dlopen(0, RTLD_LAZY);
    if (!program || dlinfo(program, RTLD_DI_LINKMAP, &objects)) dlerror();
    note_objects();
    errno = error;
}

__attribute__((destructor)) static void end(void) { note_objects(); }
