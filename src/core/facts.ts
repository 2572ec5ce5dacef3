/**
 * The facts of a failure as data, so that no program has to read its prose. Checking the error's `code` narrows it.
 * Secrets in the text are masked.
 *
 * @example
 * if (error.code === 'forbidden') console.log(error.details.kind, error.details.name);
 */
export interface ErrorFacts {
  /** The HTTP status, when a server answered. */
  readonly status?: number;
  /** The `reason` of a Kubernetes Status, such as `Forbidden` or `AlreadyExists`, or an OAuth `error`. */
  readonly reason?: string;
  /** The server's own message. */
  readonly message?: string;
  /** This and the next five are the `details` of a Status. `kind` is most often a resource, such as `pods`. */
  readonly kind?: string;
  readonly group?: string;
  readonly name?: string;
  readonly uid?: string;
  readonly causes?: readonly StatusCause[];
  readonly retryAfterSeconds?: number;
  /** The exec plugin, as the kubeconfig names it. */
  readonly command?: string;
  readonly exitCode?: number;
  /** The signal that ended the plugin. */
  readonly signal?: string;
  /** The last lines that the plugin wrote there. */
  readonly stderr?: string;
  /** The apiVersion in which the plugin answered, when another was asked for. */
  readonly apiVersion?: string;
  /** The OIDC issuer. */
  readonly issuer?: string;
  /** The file that could not be read or written. */
  readonly file?: string;
  /** The field of a kubeconfig or a manifest, or the option, that is at fault. */
  readonly field?: string;
  /** The operating system's code, such as `EACCES`. */
  readonly systemCode?: string;
  /** Milliseconds until the login is tried again. It is set when the error is that of an earlier attempt. */
  readonly retryIn?: number;
  /** Where an `internal` error was thrown: the frames of its stack, without its message. */
  readonly stack?: readonly string[];
}

export interface StatusCause {
  readonly reason?: string;
  readonly message?: string;
  readonly field?: string;
}
