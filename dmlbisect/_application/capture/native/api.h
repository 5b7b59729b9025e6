/* The calls of onnxruntime's C API, by their places in its table. */

/* Every argument of the API fits a Word, and a caller on x64 may pass fewer than are taken. */
typedef uint64_t Word;
#define ARGUMENTS Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j
#define SAME a, b, c, d, e, f, g, h, i, j
typedef Word (*Function)(ARGUMENTS);
#define FIVE(a, b, c, d, e, ...) (Word)(a), (Word)(b), (Word)(c), (Word)(d), (Word)(e)
#define CALL(function, ...) function(FIVE(__VA_ARGS__, 0, 0, 0, 0, 0), 0, 0, 0, 0, 0)
#define ASK(slot, ...) succeeded(CALL(real[slot], __VA_ARGS__))

enum { /* Places in OrtApi, and then in OrtDmlApi. */
    ERROR_CODE = 1, ERROR_TEXT = 2, OPEN_FILE = 7, CLONE_OPTIONS = 12, SET_LEVEL = 23,
    IS_TENSOR = 50, TENSOR_DATA = 51, TYPE_OF = 60, RANK = 61, SIZES = 62,
    TYPE_AND_SHAPE = 65, CREATE_MEMORY = 68, MEMORY_NAME = 71, FREE = 76, ALLOCATOR = 78,
    RELEASE_STATUS = 93, RELEASE_VALUE = 96, RELEASE_SHAPE = 99,
    RELEASE_OPTIONS = 100, ADD_ENTRY = 130, CREATE_ALLOCATOR = 131, RELEASE_ALLOCATOR = 132,
    CREATE_BINDING = 134, RELEASE_BINDING = 135, BOUND_NAMES = 139, BOUND_VALUES = 140,
    MEMORY_OF = 194, PROVIDER_API = 195, SYNC_INPUTS = 202, RUN_ASYNC = 260, DEVICE_PROVIDER = 312,
    DML = 400, DML_RESOURCE = DML + 4, SLOTS = DML + 8
};
enum { INVALID_ARGUMENT = 2, PATH = 4096 };

static Function real[SLOTS];

static BOOL succeeded(Word status)
{
    if (status)
        CALL(real[RELEASE_STATUS], status);
    return !status;
}

static const char *error_of(Word status) { return status ? (char *)CALL(real[ERROR_TEXT], status) : ""; }
