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
const SECOND = `${FIRST}abcdefghijklmnopqrstuvwxyz0123456789`;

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

/** Returns a transformer for the compiler. */
export function shortenNames(program) {
  const checker = program.getTypeChecker();
  const shared = sharedNames(program);
  const shortNames = new Map();
  const renamed = (symbol) => {
    const isShortened = (member) =>
      ts.isClassElement(member) &&
      isIn(LIBRARY, member) &&
      (isPrivate(member) || (isInternal(member) && !shared.has(symbol.name)));
    if (!symbol?.declarations?.some(isShortened)) return undefined;
    if (!symbol.declarations.every(isShortened)) throw new Error(`${symbol.name} may be a member of another's class`);
    const { size } = shortNames;
    if (size === FIRST.length * SECOND.length) throw new Error('There are no more names of two characters');
    if (!shortNames.has(symbol.name))
      shortNames.set(symbol.name, FIRST[Math.floor(size / SECOND.length)] + SECOND[size % SECOND.length]);
    return ts.factory.createIdentifier(shortNames.get(symbol.name));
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
