/** An API that an extension server provides. */
export interface Extension {
  readonly group: string;
  readonly version: string;
  /** By discovery, or by its APIService. */
  readonly isUnavailable: boolean;
  /** The first resource that discovery lists. */
  readonly resource?: string;
  /** This and the next are known only to a caller who may list APIServices. */
  readonly service?: { readonly namespace: string; readonly name: string };
  readonly condition?: { readonly reason: string; readonly message: string };
}
