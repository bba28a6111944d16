import { glob } from '../../rules/match/glob.js';
import type { ConfigField } from '../field.js';
import { type ApiOperation, bodyOf, type RestApi } from './operations.js';

/** Marks every operation as guarded, unless the API's resource policy clearly allows it to anyone. */
export function applyResourcePolicy({ properties, operations }: RestApi): void {
  const policies = [
    properties.get('Policy'),
    bodyOf(properties).find('x-amazon-apigateway-policy'),
    properties.find('Auth', 'ResourcePolicy'),
  ];
  for (const policy of policies.filter(({ isSet }) => isSet)) {
    const statements = policy.find('Statement').or(policy.find('CustomStatements')).list();
    const isPlain =
      statements.length > 0 &&
      statements.every((statement) => statement.isMapping && statement.get('Resource').isSet) &&
      policy.entries().every(([name]) => /^(Version|Id|Statement|CustomStatements)$/.test(name));
    for (const operation of operations.values()) {
      const isOpen =
        isPlain && statements.some(allowsAll) && !statements.some((statement) => mayDeny(statement, operation));
      if (!isOpen) operation.guards.push('a resource policy');
    }
  }
}

function allowsAll(statement: ConfigField): boolean {
  const principal = statement.get('Principal');
  const resources = statement.get('Resource');
  return (
    statement.get('Effect').known() === 'Allow' &&
    !statement.get('Condition').isSet &&
    (principal.isMapping ? principal.get('AWS') : principal).value === '*' &&
    resources.list().some((resource) => /^(\*|[^/]*(\/\*)+)$/.test(resource.knownOrWritten()))
  );
}

function mayDeny(statement: ConfigField, operation: ApiOperation): boolean {
  if (statement.get('Effect').known() === 'Allow') return false;
  const resources = statement.get('Resource').list();
  return resources.some((resource) => mayCover(resource.knownOrWritten(), operation));
}

/** A resource has the form `API/STAGE/METHOD/PATH`. A part that is not known may match anything. */
function mayCover(resource: string, { method, path }: ApiOperation): boolean {
  const [, , denied = '*', ...segments] = resource.replace(/\$\{[^}]*\}|\{[^}]*\}|\?/g, '*').split('/');
  if (method !== 'ANY' && !glob(denied)(method)) return false;
  // A * in place of the method also matches any start of the path.
  if (denied.includes('*')) return true;
  const [theirs, ours] = [`/${segments.join('/')}`, path.replace(/\{[^}]*\}/g, '*')];
  if (!theirs.includes('*') || !ours.includes('*')) return glob(theirs)(ours) || glob(ours)(theirs);
  const [theirStart = '', ourStart = ''] = [theirs, ours].map((pattern) => pattern.split('*')[0]);
  return theirStart.startsWith(ourStart) || ourStart.startsWith(theirStart);
}
