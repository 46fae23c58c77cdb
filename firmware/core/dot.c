/* The inner products of four rows at once, by Winograd's identity, which halves the multiplications:
 *
 *     x0*w0 + x2*w2 = (x0 + w2)(x2 + w0) - w0*w2 - x0*x2
 *
 * The host takes the w0*w2 terms off the bias, and rf_pair_sum gives the x0*x2 terms once a layer.
 * Sums may wrap on the way; modulo 2^32 the result is exact.
 *
 * A group holds four 32-bit biases and then, for every four inputs, each row's bytes w2 w0 w3 w1.
 * `count` is a positive multiple of four, and both pointers are aligned to four bytes.
 */
#include "core.h"

#if defined(__GNUC__) && defined(__thumb2__) && defined(__ARM_FEATURE_DSP) && !defined(__ARM_BIG_ENDIAN) && \
    !defined(RF_PORTABLE)

#define IN_REGISTER __attribute__((unused))

/* Four multiply-adds in three instructions. r0 and r12 hold four inputs. */
#define ROW(sum, weights)                            \
    "sxtab16 lr, r0, " weights "\n"                  \
    "sxtab16 " weights ", r12, " weights ", ror 8\n" \
    "smlad " sum ", lr, " weights ", " sum "\n"

#define FOUR_INPUTS           \
    "ldrd r0, r12, [r1], 8\n" \
    "ldm r2!, {r8-r11}\n" ROW("r4", "r8") ROW("r5", "r9") ROW("r6", "r10") ROW("r7", "r11")

/* The loop needs all fourteen registers, which a compiler will not grant. */
__attribute__((naked, noinline)) const uint8_t *rf_dot4(IN_REGISTER uint32_t sums[4],
                                                        IN_REGISTER const int16_t *levels,
                                                        IN_REGISTER const uint8_t *group,
                                                        IN_REGISTER uint32_t count) {
    __asm__(".syntax unified\n"
            "push {r0, r4-r11, lr}\n"
            "ldm r2!, {r4-r7}\n"
            "subs r3, 32\n"
            "blo 2f\n"
            "1: .rept 8\n" FOUR_INPUTS ".endr\n"
            "subs r3, 32\n"
            "bhs 1b\n"
            "2: adds r3, 32\n"
            "beq 4f\n"
            "3:\n" FOUR_INPUTS "subs r3, 4\n"
            "bne 3b\n"
            "4: ldr r0, [sp]\n"
            "stm r0, {r4-r7}\n"
            "mov r0, r2\n"
            "pop {r1, r4-r11, pc}\n");
}

__attribute__((naked, noinline)) uint32_t rf_pair_sum(IN_REGISTER const int16_t *levels,
                                                      IN_REGISTER uint32_t count) {
    __asm__(".syntax unified\n"
            "mov r12, r0\n"
            "movs r0, 0\n"
            "1: ldrd r2, r3, [r12], 8\n"
            "smlad r0, r2, r3, r0\n"
            "subs r1, 4\n"
            "bne 1b\n"
            "bx lr\n");
}

#else

/* Two rows at a time: four would not fit the registers of small cores. */
const uint8_t *rf_dot4(uint32_t sums[4], const int16_t *levels, const uint8_t *group, uint32_t count) {
    for (unsigned row = 0; row < 4; row += 2) {
        uint32_t a = rf_u32(group + 4 * row), b = rf_u32(group + 4 * row + 4);
        const int8_t *weights = (const int8_t *)group + 16 + 4 * row;
        for (uint32_t i = 0; i < count; i += 4) {
            const int8_t *w = weights + 4 * i;
            const int16_t *x = levels + i;
            a += (uint32_t)((x[0] + w[0]) * (x[2] + w[1]));
            b += (uint32_t)((x[0] + w[4]) * (x[2] + w[5]));
            a += (uint32_t)((x[1] + w[2]) * (x[3] + w[3]));
            b += (uint32_t)((x[1] + w[6]) * (x[3] + w[7]));
        }
        sums[row] = a, sums[row + 1] = b;
    }
    return group + 16 + 4 * count;
}

uint32_t rf_pair_sum(const int16_t *levels, uint32_t count) {
    uint32_t sum = 0;
    for (const int16_t *end = levels + count; levels != end; levels += 4)
        sum += (uint32_t)(levels[0] * levels[2]) + (uint32_t)(levels[1] * levels[3]);
    return sum;
}

#endif
