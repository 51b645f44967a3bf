"""Layers of well-known models at their real sizes, since the sizes choose the tiles. They are in the syntax of
tools/compare_kernels/models.py, whose own graphs reach every kernel family but are mostly small."""


def attention(batch, heads, queries, keys, size, *, key_heads=None, mask=None, causal=0):
    """With the transposes around it, which become part of the kernel."""
    key = f"float[{batch}, {keys}, {key_heads or heads}, {size}]"
    mask_input, mask_operand = (f", float{mask} mask", ", mask") if mask else ("", "")
    swap = "Transpose<perm = [0, 2, 1, 3]>"
    return f"""(float[{batch}, {queries}, {heads}, {size}] q, {key} k, {key} v{mask_input}) => (y) {{
        a = {swap}(q)  b = {swap}(k)  c = {swap}(v)
        o = Attention<is_causal = {causal}>(a, b, c{mask_operand})  y = {swap}(o) }}"""


def feed_forward(rows, width, hidden):
    return f"""(float[{rows}, {width}] x, float[{width}, {hidden}] wu, float[{hidden}] wub,
        float[{hidden}, {width}] wd, float[{width}] wdb, float[{width}] wg, float[{width}] wb) => (y) {{
        u = Gemm(x, wu, wub)  a = Gelu(u)  d = Gemm(a, wd, wdb)  s = Add(d, x)  y = LayerNormalization(s, wg, wb) }}"""


def four_bits(rows, k, n):
    return f"""(float[{rows}, {k}] x, uint8[{n}, {k // 32}, 16] w, float[{n}, {k // 32}] ws) => (y) {{
        y = com.microsoft.MatMulNBits<K = {k}, N = {n}, bits = 4, block_size = 32>(x, w, ws) }}"""


LAYERS = {
    "unet_attention_40": attention(2, 8, "s4096", "s4096", 40),
    "unet_cross_attention_80": attention(2, 8, "s1024", 77, 80),
    "unet_attention_80": attention(2, 8, "s1024", "s1024", 80),
    "unet_attention_160": attention(2, 8, "s256", "s256", 160),
    "autoencoder_attention_512": attention(1, 1, "s4096", "s4096", 512),
    "minilm_attention_32": attention("b1", 12, "s128", "s128", 32, mask="[b1, 1, s128, s128]"),
    "whisper_attention_64": attention(1, 8, 1500, 1500, 64),
    "llama_attention_128": attention(1, 32, "s2048", "s2048", 128, key_heads=8, causal=1),
    "llama_decoding_attention_128": attention(1, 32, 1, "t2048", 128, key_heads=8),
    # As exporters spell it, with a bias for each head.
    "sam_window_attention_64": """(float[300, 196, 64] q, float[300, 196, 64] k, float[300, 196, 64] v,
        float[300, 196, 14, 1] rows, float[300, 196, 1, 14] columns) => (y)
        <float scale = {0.125}, int64[3] shape = {300, 196, 196}> {
        r = Add(rows, columns)  bias = Reshape(r, shape)  t = Transpose<perm = [0, 2, 1]>(k)
        s = MatMul(q, t)  m = Mul(s, scale)  b = Add(m, bias)  p = Softmax(b)  y = MatMul(p, v) }""",
    "bert_feed_forward_batch_32": feed_forward("m4096", 768, 3072),
    "minilm_feed_forward": feed_forward("m128", 384, 1536),
    "float16_feed_forward": feed_forward("m512", 768, 3072).replace("float[", "float16["),
    "float16_attention_64": attention(1, 12, "s512", "s512", 64).replace("float[", "float16["),
    "llama_gated_feed_forward": """(float[m2048, 4096] x, float[4096] wn, float[4096, 1024] wg, float[4096, 1024] wu)
        => (y) { n = RMSNormalization(x, wn)  g = MatMul(n, wg)  u = MatMul(n, wu)  s = Sigmoid(g)  a = Mul(g, s)
        y = Mul(a, u) }""",
    "llama_4_bits": four_bits("m2048", 4096, 4096),
    "llama_decoding_4_bits": """(float16[1, 4096] x, float16[4096] wn, uint8[2048, 128, 16] w, float16[2048, 128] ws)
        => (y) { n = RMSNormalization(x, wn)
        p = com.microsoft.MatMulNBits<K = 4096, N = 2048, bits = 4, block_size = 32>(n, w, ws)
        g, u = Split<axis = 1, num_outputs = 2>(p)  s = Sigmoid(g)  a = Mul(g, s)  y = Mul(a, u) }""",
    "llama_decoding_batch_8": four_bits("m8", 4096, 4096),
    "experts_4_bits": """(float16[m64, 512] x, float16[m64, 8] logits, uint8[8, 512, 256] w, float16[8, 512, 16] ws,
        uint8[8, 512, 128] wd, float16[8, 512, 8] wds) => (y) { y = com.microsoft.QMoE<k = 2, block_size = 32,
        activation_type = "swiglu", swiglu_fusion = 1>(x, logits, w, ws, , wd, wds) }""",
    "resnet_stem_batch_32": """(float[b32, 3, 224, 224] x, float[64, 3, 7, 7] w, float[64] wb) => (y) {
        c = Conv<pads = [3, 3, 3, 3], strides = [2, 2]>(x, w, wb)  r = Relu(c)
        y = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [2, 2]>(r) }""",
    "resnet_bottleneck": """(float[1, 1024, 14, 14] x, float[256, 1024, 1, 1] wa, float[256, 256, 3, 3] wb,
        float[1024, 256, 1, 1] wc) => (y) { a = Conv(x, wa)  p = Relu(a)  b = Conv<pads = [1, 1, 1, 1]>(p, wb)
        q = Relu(b)  c = Conv(q, wc)  s = Add(c, x)  y = Relu(s) }""",
    "esrgan_dense_block": """(float[1, 64, h256, v256] x, float[32, 64, 3, 3] wa, float[64, 96, 3, 3] wb) => (y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, wa)  r = LeakyRelu(a)  c = Concat<axis = 1>(x, r)
        b = Conv<pads = [1, 1, 1, 1]>(c, wb)  y = Add(b, x) }""",
    "autoencoder_block": """(float[1, 256, 128, 128] x, float[256] wg, float[256] wb, float[256, 256, 3, 3] w) => (y)
        <float[4] scales = {1, 1, 2, 2}> { n = GroupNormalization<num_groups = 32>(x, wg, wb)  s = Sigmoid(n)
        a = Mul(n, s)  u = Resize(a, , scales)  y = Conv<pads = [1, 1, 1, 1]>(u, w) }""",
    "convnext_depthwise": """(float[32, 56, 56, 96] x, float[96, 1, 7, 7] w, float[96] wg, float[96] wb) => (y) {
        i = Transpose<perm = [0, 3, 1, 2]>(x)  d = Conv<pads = [3, 3, 3, 3], group = 96>(i, w)
        t = Transpose<perm = [0, 2, 3, 1]>(d)  y = LayerNormalization(t, wg, wb) }""",
    "unet_3d_block": """(float[1, 32, 48, 48, 48] x, float[64, 32, 3, 3, 3] w, float[64] wg, float[64] wb,
        float[64, 32, 2, 2, 2] wt) => (y) { c = Conv<pads = [1, 1, 1, 1, 1, 1]>(x, w)
        n = InstanceNormalization(c, wg, wb)  r = LeakyRelu(n)  y = ConvTranspose<strides = [2, 2, 2]>(r, wt) }""",
    "hifigan_block": """(float[1, 256, t1600] x, float[256, 128, 8] wt, float[128, 128, 11] w) => (y) {
        u = ConvTranspose<strides = [4], pads = [2, 2]>(x, wt)  r = LeakyRelu(u)
        c = Conv<dilations = [5], pads = [25, 25]>(r, w)  y = Add(c, u) }""",
    "bidirectional_lstm": """(float[8, 1, 256] x, float[2, 1024, 256] w, float[2, 1024, 256] wr) => (y) {
        y = LSTM<hidden_size = 256, direction = "bidirectional">(x, w, wr) }""",
}
