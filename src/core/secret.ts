const MASK = '[secret]';

/**
 * A token, password or private key. It prints as `[secret]` in strings, JSON and `console.log`, so a value reaches
 * a log only through an explicit {@link Secret.reveal}.
 *
 * @example
 * const text = (await issueServiceAccount({ name: 'ci' })).kubeconfig?.reveal();
 */
export class Secret {
  readonly #value: string;

  constructor(value: string) {
    this.#value = value;
  }

  reveal(): string {
    return this.#value;
  }

  toString(): string {
    return MASK;
  }

  toJSON(): string {
    return MASK;
  }

  [Symbol.for('nodejs.util.inspect.custom')](): string {
    return MASK;
  }
}
