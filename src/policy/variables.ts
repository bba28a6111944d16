export type Environment = Readonly<Record<string, string | undefined>>;

/**
 * Fills in `${NAME}` and `${NAME:-default}`; `$${` is a plain `${`. It works on one value that has been parsed
 * already, so that a variable's text can never become YAML.
 */
export function fillVariables(text: string, env: Environment, onUnset: (name: string) => void): string {
  if (!text.includes('${')) return text;
  return text.replace(/\$\$\{|\$\{([A-Za-z_]\w*)(?::-([^{}]*))?\}/g, (whole, name?: string, fallback?: string) => {
    if (name === undefined) return '${';
    const value = Object.hasOwn(env, name) ? env[name] : undefined;
    if (value === undefined && fallback === undefined) onUnset(name);
    return value || (fallback ?? value ?? whole);
  });
}
