"""The expansion of a formula into terms, by R's operators + - : * / ^ and %in%."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from operator import or_

from parity.data.vectors import RType
from parity.errors import FormulaError, ParityError
from parity.formula.parser import parse_formula
from parity.formula.syntax import Call, Chain, Formula, Literal, Name, Node, Unary, find_names

MAX_TERMS = 5_000
_MAX_PRODUCTS = 2_000_000  # products of two terms computed during expansion, including duplicates
_TERM_OPERATORS = frozenset({"+", "-", ":", "*", "/", "^", "%in%"})
_RESPONSE_MASK = 1

type Term = tuple[int, ...]  # indices into `Terms.variables`


@dataclass(frozen=True, eq=False)
class Terms:
    """An expanded formula, the counterpart of R's `terms` object.

    Attributes
    ----------
    variables : tuple of Node
        The distinct variable expressions, starting with the response.
    terms : tuple of Term
        The terms in increasing order of interaction.
    offsets : tuple of int
        The indices of the variables that are `offset()` calls.
    intercept : bool
        Whether the model has an intercept.
    repeats_response : bool
        Whether the response also appeared as a term, which is dropped.
    text : str
        The deparsed formula, with any dot expanded.
    """

    variables: tuple[Node, ...]
    terms: tuple[Term, ...]
    offsets: tuple[int, ...]
    intercept: bool
    repeats_response: bool
    text: str

    @cached_property
    def labels(self) -> list[str]:
        """R's label of each term, such as "a:b"."""
        return [":".join(self.variables[index].text for index in term) for term in self.terms]

    @cached_property
    def referenced_names(self) -> list[list[str]]:
        """The names that each variable refers to."""
        return [find_names(node) for node in self.variables]

    @cached_property
    def droppable(self) -> list[int]:
        """The indices of the terms that no higher-order term contains."""
        variable_sets = [set(term) for term in self.terms]
        return [
            index
            for index, variable_set in enumerate(variable_sets)
            if not any(variable_set < later_set for later_set in variable_sets[index + 1 :])
        ]


def expand_terms(formula: str, column_names: Iterable[str]) -> Terms:
    """Expand `formula` into terms. A dot stands for the `column_names` that the response does not use."""
    parse_formula(formula)  # validates the type before the cached functions hash it
    return _expand_terms_cached(formula, tuple(column_names) if _has_dot(formula) else ())


@lru_cache(maxsize=512)
def _has_dot(source: str) -> bool:
    return "." in find_names(parse_formula(source).predictors)


@lru_cache(maxsize=512)
def _expand_terms_cached(source: str, column_names: tuple[str, ...]) -> Terms:
    formula = parse_formula(source)
    response_names = find_names(formula.response)
    dot_columns = [Name(name) for name in column_names if name not in response_names]
    expander = _TermExpander(formula.response, dot_columns)
    variables, offsets, masks = expander.expand_predictors(formula.predictors)
    term_masks = [mask for mask in masks if mask != _RESPONSE_MASK]

    predictors = formula.predictors
    if dot_columns:
        predictors = _substitute_dot(predictors, dot_columns, needs_parentheses=False)
    return Terms(
        variables=variables,
        terms=tuple(map(_find_set_bits, term_masks)),
        offsets=offsets,
        intercept=expander.intercept,
        repeats_response=_RESPONSE_MASK in masks,
        text=f"{formula.response.text} ~ {predictors.text}",
    )


def simplify_formula(formula: Formula) -> str:
    """Write `formula` as a sum of its terms and then its offsets, as R's `terms(simplify = TRUE)` does."""
    expander = _TermExpander(formula.response, [])
    variables, offsets, masks = expander.expand_predictors(formula.predictors)
    summands = [format_term([variables[index] for index in _find_set_bits(mask)]) for mask in masks]
    summands += [variables[index].text for index in offsets]
    return f"{formula.response.text} ~ {' + '.join(summands) or '1'}{'' if expander.intercept else ' - 1'}"


def format_term(variables: Sequence[Node]) -> str:
    """Write the interaction of `variables` so that it parses as one term within a sum."""

    def format_variable(node: Node) -> str:
        binds_tighter_than_sum = isinstance(node, Chain) and node.rest[-1][0].startswith("%")
        is_safe = not isinstance(node, Chain | Unary) or (binds_tighter_than_sum and len(variables) == 1)
        return node.text if is_safe else f"({node.text})"

    return ":".join(map(format_variable, variables))


def _is_offset(node: Node) -> bool:
    return isinstance(node, Call) and node.function == "offset" and node.package is None


def _find_set_bits(mask: int) -> Term:
    indices = []
    while mask:
        lowest_bit = mask & -mask
        indices.append(lowest_bit.bit_length() - 1)
        mask ^= lowest_bit
    return tuple(indices)


def _substitute_dot(node: Node, dot_columns: list[Name], *, needs_parentheses: bool) -> Node:
    """Replace each dot in `node` with the sum of `dot_columns`, as R does in the heading of an anova table."""
    match node:
        case Name("."):
            column_sum = Chain(dot_columns[0], tuple(("+", name) for name in dot_columns[1:]))
            return Unary("(", column_sum) if needs_parentheses and len(dot_columns) > 1 else column_sum
        case Unary():
            operand = _substitute_dot(node.operand, dot_columns, needs_parentheses=node.operator != "(")
            return Unary(node.operator, operand)
        case Chain():
            first_operator, _ = node.rest[0]
            first = _substitute_dot(node.first, dot_columns, needs_parentheses=first_operator != "+")
            rest = tuple(
                (operator, _substitute_dot(operand, dot_columns, needs_parentheses=operator != "+"))
                for operator, operand in node.rest
            )
            return Chain(first, rest)
    return node


class _TermExpander:
    """The state of one expansion. A term is a bit mask with one bit per variable."""

    def __init__(self, response: Node, dot_columns: list[Name]) -> None:
        self.variables: dict[str, tuple[int, Node]] = {response.text: (_RESPONSE_MASK, response)}
        self.intercept = True
        self._dot_columns = dot_columns
        self._product_count = 0

    def expand_predictors(self, predictors: Node) -> tuple[tuple[Node, ...], tuple[int, ...], list[int]]:
        """Return the variables, the indices of the offsets, and the other terms in increasing order of interaction."""
        masks = self.expand_node(predictors, is_added=True)
        variables = tuple(node for _, node in self.variables.values())
        offsets = tuple(index for index, node in enumerate(variables) if index > 0 and _is_offset(node))
        offset_mask = sum(1 << index for index in offsets)
        return variables, offsets, sorted((mask for mask in masks if not mask & offset_mask), key=int.bit_count)

    def expand_node(self, node: Node, *, is_added: bool) -> list[int]:
        """Return the terms of `node`. `is_added` is false under an odd number of minus signs."""
        match node:
            case Name("."):
                return _deduplicate_terms(map(self._register_variable, self._dot_columns))
            case Literal(kind=RType.NULL):
                return []
            case Literal():
                if node.value not in (0, 1):
                    raise ParityError(f"{node.text} cannot be a term: only 0 and 1 can. Arithmetic goes inside I()")
                self.intercept = bool(node.value) == is_added
                return []
            case Unary("(" | "+"):
                return self.expand_node(node.operand, is_added=is_added)
            case Unary("-"):
                self.expand_node(node.operand, is_added=not is_added)  # registers variables and sets the intercept
                return []
            case Chain() if node.rest[-1][0] in _TERM_OPERATORS:
                return self._expand_chain(node, is_added=is_added)
        return [self._register_variable(node)]

    def _register_variable(self, node: Node) -> int:
        """Return the bit of the variable `node`, allocating one on first use."""
        if len(self.variables) > MAX_TERMS:
            raise _make_term_limit_error()
        mask, _ = self.variables.setdefault(node.text, (1 << len(self.variables), node))
        return mask

    def _expand_chain(self, node: Chain, *, is_added: bool) -> list[int]:
        # The prefix up to the last arithmetic operator is one variable, such as `a %% 2` in `a %% 2 %in% b`.
        prefix_length = max(
            (index + 1 for index, (operator, _) in enumerate(node.rest) if operator not in _TERM_OPERATORS), default=0
        )
        prefix = Chain(node.first, node.rest[:prefix_length]) if prefix_length else node.first
        terms = self.expand_node(prefix, is_added=is_added)
        for operator, operand in node.rest[prefix_length:]:
            if operator == "^":
                terms = self._expand_power(terms, operand)
            else:
                is_operand_added = not is_added if operator == "-" else is_added
                terms = self._apply_operator(terms, operator, self.expand_node(operand, is_added=is_operand_added))
        return terms

    def _apply_operator(self, left: list[int], operator: str, right: list[int]) -> list[int]:
        if operator == "+":
            return _deduplicate_terms(left + right)
        if operator == "-":
            removed_terms = set(right)
            return [term for term in left if term not in removed_terms]
        if not left:
            return []
        if operator == ":":
            return self._multiply_terms(left, right)
        if operator == "*":
            return _deduplicate_terms(left + right + self._multiply_terms(left, right))
        if operator == "/":
            return _deduplicate_terms(left + self._multiply_terms([reduce(or_, left)], right))
        return self._multiply_terms(left, [reduce(or_, right, 0)])  # %in%

    def _expand_power(self, base: list[int], exponent: Node) -> list[int]:
        if not (isinstance(exponent, Literal) and isinstance(exponent.value, float) and 2 <= exponent.value < 2**31):
            raise ParityError(f"terms can be crossed only to a power of 2 or more, not {exponent.text}: use I(x^k)")
        terms = base
        for _ in range(int(exponent.value) - 1):
            next_terms = self._multiply_terms(base, terms)
            if next_terms == terms:
                break
            terms = next_terms
        return terms

    def _multiply_terms(self, left: list[int], right: list[int]) -> list[int]:
        """Return the distinct interactions of a term in `left` with a term in `right`."""
        self._product_count += len(left) * len(right)
        if self._product_count > _MAX_PRODUCTS:
            raise _make_term_limit_error()
        products: dict[int, None] = {}
        for left_term in left:
            products.update(dict.fromkeys([left_term | right_term for right_term in right]))
            if len(products) > MAX_TERMS:
                raise _make_term_limit_error()
        return list(products)


def _deduplicate_terms(terms: Iterable[int]) -> list[int]:
    unique_terms = list(dict.fromkeys(terms))
    if len(unique_terms) > MAX_TERMS:
        raise _make_term_limit_error()
    return unique_terms


def _make_term_limit_error() -> FormulaError:
    return FormulaError(f"the expanded formula exceeds the limit of {MAX_TERMS:,} terms")
