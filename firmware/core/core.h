/* What the core's files share. Each uses only those listed above it. Ports need only risfleet.h. */
#ifndef RF_CORE_H
#define RF_CORE_H

#include <stddef.h>

#include "risfleet.h"

#define RF_FORMAT 1u           /* of the commands in our own group, and of most images */
#define RF_ADAPTIVE_FORMAT 2u  /* of the images of adaptive models */
#define RF_REQUEST_BYTES 2112u /* the longest request with its length and CRC: 1,024 features fit */
#define RF_DATA_BYTES 512u     /* the longest string in a reply */
#define RF_REPLY_BYTES (RF_DATA_BYTES + 32u)
#define RF_HASH_BYTES 32u
#define RF_MAX_INPUTS 1024u    /* of any layer; with RF_LEVEL_MAX, this keeps sums within 32 bits */
#define RF_ARENA_VALUES 1536u  /* a layer's inputs and outputs together */
#define RF_LEVEL_MAX 8191
#define RF_GUESSES 16u
#define RF_MAX_READINGS 128u   /* of one search */

static inline uint32_t rf_u16(const uint8_t *at) { return at[0] | (uint32_t)at[1] << 8; }
static inline int32_t rf_i16(const uint8_t *at) { return (int16_t)rf_u16(at); }
static inline uint32_t rf_u32(const uint8_t *at) { return rf_u16(at) | rf_u16(at + 2) << 16; }
static inline uint32_t rf_fours(uint32_t count) { return (count + 3u) & ~3u; }

static inline bool rf_same(const void *a, const void *b, uint32_t count) {
    while (count--)
        if (((const uint8_t *)a)[count] != ((const uint8_t *)b)[count]) return false;
    return true;
}

static inline void rf_copy(uint8_t *to, const uint8_t *from, uint32_t count) {
    while (count--) *to++ = *from++;
}

/* sha256.c */
void rf_sha256(const uint8_t *data, uint32_t count, uint8_t hash[RF_HASH_BYTES]);

/* image.c */
#define RF_IMAGE_MAGIC 0x96F3B83Du
#define RF_TABLE_BYTES 516u
enum { RF_SCORES, RF_RELU, RF_TABLE };

typedef struct {
    const uint8_t *hash; /* NULL where there is no whole, usable image */
    const uint8_t *start, *feature_table, *layers, *patterns;
    uint32_t bytes, features, classes, probes, floor_cdb;
    const uint8_t *opening; /* an adaptive model's first rows, as u16; NULL for other models */
    uint32_t opening_count, max_readings;
    rf_surface surface; /* all zero for a model without patterns */
} rf_model;

uint32_t rf_pattern_bytes(rf_surface surface);
rf_model rf_image_open(const uint8_t *image, uint32_t capacity, const rf_board *board);

/* dot.c */
uint32_t rf_pair_sum(const int16_t *levels, uint32_t count);
const uint8_t *rf_dot4(uint32_t sums[4], const int16_t *levels, const uint8_t *group, uint32_t count);

/* network.c */
typedef struct {
    uint32_t count, digest; /* the digest covers every score, in order */
    uint32_t guesses[RF_GUESSES];
    int32_t scores[RF_GUESSES];
} rf_ranking;

typedef struct {
    const uint16_t *rows;
    uint32_t count, from; /* the `count` rows, and all from `from` on */
} rf_left_out;

void rf_load_levels(const rf_model *model, const uint8_t *levels);
void rf_load_readings(const rf_model *model, const uint8_t *readings_cdbm);
void rf_load_search(const rf_model *model, const uint16_t *rows, const uint8_t *readings_cdbm,
                    uint32_t count);
void rf_run(const rf_model *model, rf_ranking *ranking, const rf_left_out *left_out); /* NULL ranks all */

/* search.c */
typedef struct {
    uint32_t count, row; /* after `count` readings, `row` is to be read next, or is the choice if `done` */
    bool done;
} rf_search;

void rf_search_forget(void);
const rf_search *rf_search_now(void); /* NULL where none has begun */
void rf_search_begin(const rf_model *model, uint32_t checks);
void rf_search_take(const uint8_t reading_cdbm[2]);

/* cbor.c: a request is one flat map. */
enum { RF_UINT, RF_NEGATIVE, RF_BYTES, RF_TEXT, RF_ARRAY, RF_MAP, RF_TAG, RF_SIMPLE };
enum { RF_FALSE = 20, RF_TRUE, RF_NULL };
enum { RF_EUNKNOWN = 1, RF_ENOMEM, RF_EINVAL, RF_ENOENT = 5, RF_EBADSTATE, RF_ENOTSUP = 8, RF_ECORRUPT };

typedef struct {
    uint32_t value;      /* a number, or a string's length */
    const uint8_t *data; /* a string's bytes */
} rf_item;

bool rf_cbor_open(const uint8_t *request, uint32_t count);
bool rf_get(const char *key, unsigned type, rf_item *item);
void rf_reply_open(uint8_t *to, uint32_t room);
uint32_t rf_reply_bytes(void);
void rf_put(unsigned type, uint32_t value);
void rf_put_string(unsigned type, const uint8_t *data, uint32_t count);
void rf_put_text(const char *text);
void rf_put_number(const char *key, uint32_t value);
void rf_put_flag(const char *key, bool value);
void rf_put_bytes(const char *key, const uint8_t *data, uint32_t count);
void rf_refuse(unsigned code, const char *reason);

/* slots.c */
extern const rf_board *rf_this_board;
void rf_slots_start(bool power_up);
uint32_t rf_capacity(void);
const rf_model *rf_running(void);
void rf_read_state(void);
void rf_write_state(void);
void rf_upload(void);
void rf_erase(void);

/* steering.c */
void rf_steering_start(void);
void rf_info(void);
void rf_read_pattern(void);
void rf_write_pattern(void);
void rf_infer(void);
void rf_decide(void);
void rf_steer(void);
void rf_read_image(void);

/* server.c */
void rf_server_start(const rf_board *board);
void rf_serve(unsigned group, unsigned command, bool write);

/* serial.c has the two functions that a port calls. */

#endif
