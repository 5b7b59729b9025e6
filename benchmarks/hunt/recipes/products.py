"""Matrix products, and the recurrent operators."""

from ..sketch import FLOATS, Sketch, Value, need
from .book import OPERATORS

_EQUATIONS = (
    "ij,jk->ik ij->ji bij,bjk->bik bhid,bhjd->bhij bhij,bhjd->bhid bqhd,bkhd->bhqk i,j->ij i,i-> "
    "ij,ij->i ij->i ij-> ii->i ii-> ij,j->i bi,ij->bj bchw,bnc->bnhw bhwc,hkc->bhwk ijk->kji "
    "bmchw,bnmc->bmhwn ...ij,...jk->...ik ...i,j->...ij ij,jk ij,ij->ij ij,jk,kl->il bij,jk->bik "
    "bnd,hde->bhne abc,cde->abde abcd,cde->abe ij,kj->ik ji,jk->ik bii->bi b,bij->bij i,j->ji"
)


def second_matrix(s: Sketch, x: Value) -> list[int]:
    columns = s.shape(1)
    kind = s.dice.pick("second", *["matrix", "batched"] * 4, "broadcast", "longer", "vector")
    batch = {"batched": x.shape[:-2], "longer": [2, *x.shape[:-2]]}.get(kind, [])
    batch = s.broadcast(x.shape[:-2]) if kind == "broadcast" else batch
    return [*batch, x.shape[-1], *columns * (kind != "vector")]


@OPERATORS.add("MatMul", 10)
def matmul(s: Sketch, op: str) -> None:
    x = s.data(op, 1)
    s.op(op, x, s.operand(second_matrix(s, x), x.dtype))


@OPERATORS.add("Gemm", 6)
def gemm(s: Sketch, op: str) -> Value:
    x, (columns,) = s.data(op, 2, 2, FLOATS), s.shape(1)
    flips = {"transA": s.dice.pick("transA", 0, 0, 1), "transB": s.dice.pick("transB", 0, 1)}
    rows, inner = x.shape[:: -1 if flips["transA"] else 1]
    w = s.weight([inner, columns][:: -1 if flips["transB"] else 1], x.dtype)
    biased = s.opset < 11 or s.dice.pick("bias", False, True, True)
    bias = s.weight(s.broadcast([rows, columns]), x.dtype) if biased else None
    factors = {name: s.dice.pick(name, None, 1.0, 0.5, 0.0) for name in ("alpha", "beta")}
    return s.op(op, x, w, bias, **flips, **factors)


@OPERATORS.add("Einsum", 6)
def einsum(s: Sketch, op: str) -> None:
    equation = s.dice.pick("equation", *_EQUATIONS.split())
    spelled = equation.replace("...", "YZ"[: s.dice.number("ellipsis", 1, 2)])
    terms, dtype = spelled.partition("->")[0].split(","), s.dtype(op, (*FLOATS * 2, "int64"))
    letters = sorted({*"".join(terms)})
    sizes = dict(zip(letters, s.shape(len(letters)), strict=True))
    first, *others = ([sizes[letter] for letter in term] for term in terms)
    operands = [s.input(first, dtype), *(s.operand(shape, dtype) for shape in others)]
    s.op(op, *operands, equation=equation)


@OPERATORS.add("GRU LSTM", 6)
@OPERATORS.add("RNN", 3)
def recurrent(s: Sketch, op: str) -> Value:
    x, dice = s.data(op, 3, 3, FLOATS), s.dice
    need(all(x.shape))
    (steps, batch, width), hidden = x.shape, dice.pick("hidden_size", 4, 1, 3, 8)
    direction = dice.pick("direction", None, None, "bidirectional", "bidirectional", "reverse")
    ways, gates = 1 + (direction == "bidirectional"), {"RNN": 1, "GRU": 3, "LSTM": 4}[op] * hidden

    def optional(label: str, one_in: int, *shape: int) -> Value | None:
        return s.weight([ways, *shape], x.dtype, "unit") if dice.chance(label, one_in) else None

    lengths = dice.numbers("lengths").integers(1, steps + 1, batch)
    usual = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}[op]
    last = dice.pick("activation", *[""] * 8, "Tanh", "Relu", "Softsign", "Sigmoid")
    return s.ops(
        op,
        x,
        *(s.weight([ways, gates, n], x.dtype, "unit") for n in (width, hidden)),
        count=dice.pick("outputs", 1, 2, 2 + (op == "LSTM")),
        B=optional("B", 2, 2 * gates),
        sequence_lens=lengths.astype("int32") if dice.chance("sequence_lens", 4) else None,
        initial_h=optional("initial_h", 2, batch, hidden),
        initial_c=optional("initial_c", 2, batch, hidden) if op == "LSTM" else None,
        P=optional("P", 8, 3 * hidden) if op == "LSTM" else None,
        hidden_size=hidden,
        direction=direction,
        activations=[*usual[:-1], last] * ways if last else None,
        clip=dice.pick("clip", *[None] * 7, 0.5),
        linear_before_reset=dice.pick("linear_before_reset", None, 1),
        input_forget=dice.pick("input_forget", *[None] * 9, 1),
    )[0]
