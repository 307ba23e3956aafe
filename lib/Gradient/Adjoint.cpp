//===- Adjoint.cpp - The algebra of cotangents ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Adjoint.h"

#include "llvm/ADT/SetOperations.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::gradient;

bool AdjointBuilder::varies(Value value, ArrayRef<Value> indices) {
  return llvm::any_of(
      indices, [&](Value index) { return free.dependsOn(value, index); });
}

Product AdjointBuilder::takeVarying(Product &product, ArrayRef<Value> indices) {
  return product.take([&](Value factor) { return varies(factor, indices); });
}

Mask AdjointBuilder::getVarying(Mask mask, ArrayRef<Value> indices) {
  mask.remove_if([&](Value part) { return !varies(part, indices); });
  return mask;
}

static bool mayBeEmpty(const Term &term) {
  return !term.absorbed.empty() &&
         llvm::none_of(term.absorbed, [&](const Mask &absorbed) {
           return term.mask.includes(absorbed);
         });
}

/// The masks under which `term` has something in it once `lost` is absorbed.
/// None if it always has.
static SmallVector<Mask, 0> absorb(const Term &term, const Mask &lost) {
  SmallVector<Mask, 0> masks;
  if (mayBeEmpty(term))
    masks = term.absorbed;
  else if (!lost.empty())
    masks.emplace_back();
  for (Mask &mask : masks)
    mask.set_union(lost);
  return masks;
}

/// The other factor of a matrix product is left alone, so that it stays one.
void AdjointBuilder::guard(Term &term) {
  alg::IndexSet own = free.get(term.linear);
  Value scale = term.scale
                    .take([&](Value factor) {
                      alg::IndexSet theirs = free.get(factor);
                      if (theirs.empty())
                        return llvm::any_of(fuse::findInputs(factor),
                                            llvm::IsaPred<BlockArgument>);
                      return llvm::set_is_subset(theirs, own) ||
                             llvm::set_is_subset(own, theirs);
                    })
                    .build(b);
  if (!scale)
    return;
  Value counts = b.make<arith::OrIOp>(
      b.less(b.abs(scale), b.real(fuse::kInfinity)),
      b.make<arith::CmpFOp>(arith::CmpFPredicate::UNE, term.linear, b.real(0)));
  term.scale.multiply(b.select(counts, scale, b.real(1)));
}

void AdjointBuilder::useResults(Product &scale) const {
  for (const auto &[factors, read] : knownResults) {
    if (!factors.getCommon(scale).hasSameFactors(factors))
      continue;
    scale.multiply(factors, -1);
    scale.multiply(read);
  }
}

Value AdjointBuilder::build(const Term &written) {
  Term term = written;
  useResults(term.scale);
  if (mayBeEmpty(term))
    guard(term);

  // Factors that others repeat are multiplied first, once for all repeats.
  SmallVector<alg::IndexSet> spans = {free.get(term.linear)};
  for (Value factor : term.scale.powers.keys())
    spans.push_back(free.get(factor));
  auto isRepeated = [&](Value factor) {
    alg::IndexSet own = free.get(factor);
    return llvm::any_of(spans, [&](const alg::IndexSet &other) {
      return own.size() < other.size() && llvm::set_is_subset(own, other);
    });
  };
  Product repeated = term.scale.take(isRepeated);
  // They scale the earliest factor, which other gradients are likely to share.
  Value first =
      term.scale.powers.empty() ? Value() : term.scale.powers.front().first;
  Value value = term.scale.take([&](Value x) { return x == first; }).build(b);
  if (isRepeated(term.linear))
    value = term.scale.build(b, b.mul(value, repeated.build(b, term.linear)));
  else if (value)
    value = b.mul(term.scale.build(b, b.mul(value, repeated.build(b))),
                  term.linear);
  else
    value = b.mul(term.linear, repeated.build(b));
  return term.scale.isNegative ? b.neg(value) : value;
}

Value AdjointBuilder::buildMasked(const Term &term) {
  return term.mask.apply(b, build(term), b.real(0));
}

Term AdjointBuilder::add(ArrayRef<Term> terms) {
  if (terms.size() == 1)
    return terms.front();
  SmallVector<Term, 2> parts(terms);
  for (Term &part : parts)
    useResults(part.scale);
  Term total{.scale = parts.front().scale,
             .mask = parts.front().mask,
             .hasAnyOrder = true};
  for (const Term &part : parts) {
    total.scale = total.scale.getCommon(part.scale);
    total.mask.remove_if([&](Value x) { return !part.mask.contains(x); });
    if (part.operandType)
      total.operandType = part.operandType;
    total.hasAnyOrder &= part.hasAnyOrder;
  }

  bool isAlwaysKept = false;
  SmallVector<std::pair<Value, bool>> addends;
  for (Term &part : parts) {
    Mask own = part.mask.without(total.mask);
    SmallVector<Mask, 0> absorbed = absorb(part, own);
    isAlwaysKept |= absorbed.empty();
    total.absorbed.append(absorbed);
    part.scale.multiply(total.scale, -1);
    bool isNegative = std::exchange(part.scale.isNegative, false);
    addends.emplace_back(own.apply(b, build(part), b.real(0)), isNegative);
  }
  if (isAlwaysKept)
    total.absorbed.clear();
  // Each round of adding could double them, and one fewer only costs a guard.
  constexpr size_t mostAbsorbed = 4;
  total.absorbed.truncate(std::min(total.absorbed.size(), mostAbsorbed));

  // Addends with fewer indices are added first, and so less often.
  llvm::stable_sort(addends, [&](const auto &x, const auto &y) {
    return free.get(x.first).size() < free.get(y.first).size();
  });
  std::tie(total.linear, total.scale.isNegative) = addends.front();
  for (auto [addend, isNegative] : llvm::drop_begin(addends)) {
    if (isNegative == total.scale.isNegative)
      total.linear = b.add(total.linear, addend);
    else if (isNegative)
      total.linear = b.sub(total.linear, addend);
    else
      total.linear = b.sub(addend, total.linear);
    total.scale.isNegative &= isNegative;
  }
  return total;
}

/// The factors of `product` as they are before any cast.
static Product withoutCasts(ScalarBuilder &b, const Product &product,
                            Mask &mask) {
  Product plain{.isNegative = product.isNegative};
  for (auto [factor, power] : product.powers) {
    Value source = skipCasts(factor);
    plain.multiplyByFactors(b, source.getType().isF32() ? source : factor, mask,
                            power);
  }
  return plain;
}

void AdjointBuilder::addKnownSum(alg::ReduceOp sum, Value value) {
  Term term{.linear = value, .mask = Mask(sum.getMask())};
  term.scale.multiplyByFactors(b, sum.getValue(), term.mask);
  term.scale = withoutCasts(b, term.scale, term.mask);
  knownSums.push_back({term, sum.getIndices()});
}

void AdjointBuilder::addKnownResult(Value value, Value read) {
  Product factors;
  Mask mask;
  factors.multiplyByFactors(b, value, mask);
  if (mask.empty() && !factors.powers.empty())
    knownResults.emplace_back(factors, read);
}

std::optional<AdjointBuilder::Sum> AdjointBuilder::enterSum(const Term &term) {
  auto found = made.find(term.linear);
  if (found == made.end())
    return std::nullopt;
  Sum entered = found->second;
  auto isCaptured = [&](Value x) { return varies(x, entered.indices); };
  if (llvm::any_of(term.scale.powers.keys(), isCaptured) ||
      llvm::any_of(term.mask, isCaptured))
    return std::nullopt;
  entered.term.mask.set_union(term.mask);
  entered.term.scale.multiply(term.scale);
  return entered;
}

/// Rewrites sum_j a(j) * sum_e x(e) * c(j, e) as sum_e x(e) * sum_j a(j) c(j,
/// e) if that inner sum is known. A pass over j then becomes one over e.
std::optional<Term> AdjointBuilder::exchangeSums(const Term &term,
                                                 ArrayRef<Value> indices) {
  std::optional<Sum> inner = enterSum(term);
  if (!inner || varies(inner->term.linear, indices))
    return std::nullopt;
  Term &outer = inner->term;
  outer.scale = withoutCasts(b, outer.scale, outer.mask);
  Product varying = takeVarying(outer.scale, indices);
  Mask conditions = getVarying(outer.mask, indices);
  for (const Sum &known : knownSums) {
    Product fixed = known.term.scale;
    if (!llvm::equal(known.indices, indices) ||
        !takeVarying(fixed, indices).hasSameFactors(varying) ||
        !getVarying(known.term.mask, indices).equals(conditions) ||
        !outer.mask.includes(known.term.mask))
      continue;
    // Dividing by one of its other factors could bring a 0 / 0.
    if (!fixed.getCommon(outer.scale).hasSameFactors(fixed))
      continue;
    outer.scale.multiply(fixed, -1);
    outer.scale.multiply(known.term.linear);
    outer.mask = outer.mask.without(conditions);
    outer.absorbed.clear();
    return sum(outer, inner->indices);
  }
  return std::nullopt;
}

/// Whether a factor has an index that `linear` lacks, as in a matrix product.
bool AdjointBuilder::isProduct(const Term &term) {
  return llvm::any_of(term.scale.powers.keys(), [&](Value factor) {
    return !llvm::set_is_subset(free.get(factor), free.get(term.linear));
  });
}

/// A sum over a batch is met first on the way back, but belongs outside: a
/// value for each of its members is small, and one for each position may not
/// be.
std::optional<Term> AdjointBuilder::nestSums(const Term &term,
                                             ArrayRef<Value> indices) {
  std::optional<Sum> batch = enterSum(term);
  if (!batch || isProduct(batch->term) || llvm::any_of(indices, [&](Value x) {
        return llvm::is_contained(batch->indices, x);
      }))
    return std::nullopt;
  return makeSum(makeSum(batch->term, indices), batch->indices);
}

Term AdjointBuilder::sum(Term term, ArrayRef<Value> indices) {
  if (indices.empty())
    return term;
  useResults(term.scale);
  if (std::optional<Term> exchanged = exchangeSums(term, indices)) {
    exchanged->absorbed = absorb(term, getVarying(term.mask, indices));
    return *exchanged;
  }
  std::optional<Term> nested =
      mayBeEmpty(term) ? std::nullopt : nestSums(term, indices);
  return nested ? *nested : makeSum(std::move(term), indices);
}

Term AdjointBuilder::makeSum(Term term, ArrayRef<Value> indices) {
  Mask conditions = getVarying(term.mask, indices);
  SmallVector<Mask, 0> absorbed = absorb(term, conditions);
  Term inner = term;
  inner.scale = takeVarying(term.scale, indices);
  term.linear =
      b.make<alg::ReduceOp>(alg::ReduceKind::Sum, build(inner), indices,
                            conditions.build(b), term.operandType);
  if (auto reduce = term.linear.getDefiningOp<alg::ReduceOp>();
      reduce && term.hasAnyOrder)
    reduce->setAttr(alg::kAnyOrderAttr, b.getUnitAttr());
  inner.mask = conditions;
  made.try_emplace(term.linear, Sum{inner, llvm::to_vector(indices)});
  term.mask = term.mask.without(conditions);
  term.absorbed = absorbed;
  term.operandType = {};
  return term;
}
