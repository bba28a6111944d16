// Gives short names to the members of the library's internal classes. A user's minifier cannot shorten the names of
// properties, and with their full names the middleware would be over its size limit.
import ts from 'typescript';

/** The middleware is made of these folders. */
const LIBRARY = /src\/(?:adapters|algorithms|backpressure|base|limiter|rules|signals|stores\/memory)\//;
/** Users never hold an instance of a class in these files, other than by an interface. */
const INTERNAL =
  /src\/(?:rules\/(?!rule-set|rule\.)|backpressure\/gate\/|limiter\/(?:waiting\/|quotas\/|charge|engine)|stores\/memory\/(?!\w+-store)|base\/(?!errors))/;
/** The language calls these by name, but for `meta`, by which the bundler finds what to leave out. */
const KEPT = ['then', 'next', 'return', 'toString', 'toJSON', 'valueOf', 'meta'];

const FIRST = '$_ABCDEFGHIJKLMNOPQRSTUVWXYZ';
const LOWER = 'abcdefghijklmnopqrstuvwxyz';
const SECOND = `${FIRST}${LOWER}0123456789`;

const isPrivate = (member) => (ts.getCombinedModifierFlags(member) & ts.ModifierFlags.Private) !== 0;
const isIn = (folders, node) => !node.getSourceFile().isDeclarationFile && folders.test(node.getSourceFile().fileName);
const isInternal = (member) => ts.isClassLike(member.parent) && isIn(INTERNAL, member);

/**
 * Returns the names that an interface, an object literal, a string or any other class has too. Types are structural, so
 * code may reach a member of such a name without naming its class.
 */
function sharedNames(program) {
  const names = new Set(KEPT);
  const visit = (node) => {
    if (ts.isStringLiteralLike(node)) names.add(node.text);
    else if (ts.isClassElement(node) && ts.isClassLike(node.parent)) {
      if (!isPrivate(node) && !isInternal(node)) names.add(node.name?.text);
    } else if (ts.isTypeElement(node) || ts.isObjectLiteralElement(node)) names.add(node.name?.text);
    ts.forEachChild(node, visit);
  };
  for (const file of program.getSourceFiles()) if (!file.isDeclarationFile) visit(file);
  return names;
}

/** Returns the short name that `taken` has for `name`, or else takes the next of `supply` for it. */
function nameIn(taken, supply, name) {
  if (!taken.has(name)) taken.set(name, supply[taken.size]);
  if (taken.get(name) === undefined) throw new Error(`There is no short name left for ${name}`);
  return taken.get(name);
}

/** Returns a transformer for the compiler. */
export function shortenNames(program) {
  const checker = program.getTypeChecker();
  const shared = sharedNames(program);
  // No name in one of these lists is in the other.
  const privateSupply = [...FIRST, ...LOWER, ...[...SECOND].map((second) => `z${second}`)].filter(
    (name) => !shared.has(name),
  );
  const internalSupply = [...FIRST].flatMap((first) => [...SECOND].map((second) => first + second));
  const internalNames = new Map();
  /** A private member's name need be unique only among the classes that derive from the same one. */
  const privateNames = new Map();
  const privateNamesIn = (type) => {
    const [base] = type.getBaseTypes() ?? [];
    if (base !== undefined) return privateNamesIn(base.target ?? base);
    if (!privateNames.has(type)) privateNames.set(type, new Map());
    return privateNames.get(type);
  };
  const renamed = (symbol) => {
    const isShortened = (member) =>
      ts.isClassElement(member) &&
      isIn(LIBRARY, member) &&
      (isPrivate(member) || (isInternal(member) && !shared.has(symbol.name)));
    if (!symbol?.declarations?.some(isShortened)) return undefined;
    if (!symbol.declarations.every(isShortened)) throw new Error(`${symbol.name} may be a member of another's class`);
    const [member] = symbol.declarations;
    const name = isPrivate(member)
      ? nameIn(privateNamesIn(checker.getDeclaredTypeOfSymbol(member.parent.symbol)), privateSupply, symbol.name)
      : nameIn(internalNames, internalSupply, symbol.name);
    return ts.factory.createIdentifier(name);
  };
  return (context) => {
    const visit = (node) => {
      if (ts.isBindingElement(node) && ts.isObjectBindingPattern(node.parent) && !node.dotDotDotToken) {
        const type = checker.getApparentType(checker.getTypeAtLocation(node.parent).getNonNullableType());
        const name = renamed(type.getProperty((node.propertyName ?? node.name).getText()));
        const [target, initializer] = [node.name, node.initializer].map((part) => ts.visitNode(part, visit));
        if (name !== undefined) return ts.factory.updateBindingElement(node, undefined, name, target, initializer);
      }
      if (ts.isElementAccessExpression(node) && ts.isStringLiteral(node.argumentExpression)) {
        const name = renamed(checker.getSymbolAtLocation(node.argumentExpression));
        if (name !== undefined) return ts.factory.createPropertyAccessExpression(visit(node.expression), name);
      }
      const isMemberName =
        ts.isIdentifier(node) &&
        node.parent.name === node &&
        (ts.isPropertyAccessExpression(node.parent) || ts.isClassElement(node.parent));
      return (isMemberName && renamed(checker.getSymbolAtLocation(node))) || ts.visitEachChild(node, visit, context);
    };
    return visit;
  };
}
