// The layers of a Llama-like decoder in one call. layers.py fills in the structures.
#include "kernels.h"
#include "norm.c"

#define EACH_TOKEN /* with `size` numbers each */                                     \
    _Pragma("omp parallel for num_threads(threads) if (tokens * size > WORTH_THREADS)") \
    for (long token = 0; token < tokens; token++)
#define SIMD _Pragma("omp simd simdlen(LANES)")

typedef struct {
    const matrix *query_key_value, *out, *gate_up, *down;
    const number *attention_norm, *mlp_norm, *query_norm, *key_norm;  // the last two may be null
    double scale;
    long has_rope, masks;  // which of the step's sets of tiles is the layer's
} layer;

typedef struct {
    void (*attention)(long threads, const attending *, const tile *);
    long heads, kv_heads, dim;
    double epsilon, residual_scale;
    const layer *layers;
} model;

typedef struct {
    long tokens, tiles_per_set;
    const tile *tiles;
    const long *blocks;    // [tokens]
    number *const *cache;  // per layer, keys and then values
    const float *rope, *turn;  // [tokens, dim]: cosines and then sines; either may be null
    number *hidden, *narrow, *wide, *turned;  // the last three are room to work in
} step;

static inline void rotate(long half, const float *angles, const number *from, number *to) {
    SIMD for (long i = 0; i < half; i++) {
        const float first = widened(from[i]), second = widened(from[half + i]);
        to[i] = rounded(first * angles[i] - second * angles[half + i]);
        to[half + i] = rounded(second * angles[i] + first * angles[half + i]);
    }
}

// A token's queries and keys get their norms and positions; its keys and values go to the cache.
static void place(const model *all, long index, const step *now, long token, number *own) {
    const layer *one = all->layers + index;
    const long dim = all->dim, heads = all->heads, size = all->kv_heads * dim;
    for (long h = 0; h < heads + all->kv_heads; h++) {
        number *head = own + h * dim;
        const number *weight = h < heads ? one->query_norm : one->key_norm;
        if (weight) normalise(all->epsilon, dim, head, weight, head);
        if (one->has_rope) rotate(dim / 2, now->rope + token * dim, head, head);
        if (one->has_rope && now->turn && h < heads)
            rotate(dim / 2, now->turn + token * dim, head, now->turned + (token * heads + h) * dim);
    }
    for (int side = 0; side < 2; side++)
        memcpy(now->cache[2 * index + side] + now->blocks[token] * size,
               own + heads * dim + side * size, size * sizeof(number));
}

// `wide` gets what `first` makes of the hidden states, once they are normalised.
static void enter(long threads, const model *all, const step *now, const number *weight,
                  const matrix *first) {
    norm(threads, all->epsilon, now->tokens, first->depth, now->hidden, weight, now->narrow);
    first->apply(threads, first, now->tokens, now->narrow, now->wide);
}

// What `last` makes of `narrow` is added to the hidden states.
static void leave(long threads, const model *all, const step *now, const matrix *last) {
    const long tokens = now->tokens, size = last->width;
    const float scale = all->residual_scale;
    last->apply(threads, last, tokens, now->narrow, now->wide);
    EACH_TOKEN {
        number *hidden = now->hidden + token * size, *change = now->wide + token * size;
        SIMD for (long i = 0; i < size; i++)
            hidden[i] = rounded(widened(hidden[i]) + widened(change[i]) * scale);
    }
}

static void attend(long threads, const model *all, long index, const step *now) {
    const layer *one = all->layers + index;
    const long tokens = now->tokens, size = one->query_key_value->width, dim = all->dim;
    EACH_TOKEN place(all, index, now, token, now->wide + token * size);
    const attending asked = {
        one->scale, all->heads, all->kv_heads,
        .query = {now->wide, size, dim},
        .turned = {one->has_rope && now->turn ? now->turned : 0, all->heads * dim, dim},
        .key = {now->cache[2 * index], all->kv_heads * dim, dim},
        .value = {now->cache[2 * index + 1], all->kv_heads * dim, dim},
        .output = now->narrow,
    };
    for (long i = 0; i < now->tiles_per_set; i++)
        all->attention(threads, &asked, now->tiles + one->masks * now->tiles_per_set + i);
}

// SiLU of each token's first half, times its second.
static void gate(long threads, const step *now, long size) {
    const long tokens = now->tokens;
    EACH_TOKEN {
        const number *own = now->wide + 2 * token * size;
        number *gated = now->narrow + token * size;
        SIMD for (long i = 0; i < size; i++) {
            const float value = widened(own[i]), near = value < -80 ? -80 : value > 80 ? 80 : value;
            gated[i] = rounded(value / (1 + expf(-near)) * widened(own[size + i]));
        }
    }
}

void layers(long threads, const model *all, long first, long end, const step *now) {
    for (long index = first; index < end; index++) {
        const layer *one = all->layers + index;
        enter(threads, all, now, one->attention_norm, one->query_key_value);
        attend(threads, all, index, now);
        leave(threads, all, now, one->out);
        enter(threads, all, now, one->mlp_norm, one->gate_up);
        gate(threads, now, one->down->depth);
        leave(threads, all, now, one->down);
    }
}
