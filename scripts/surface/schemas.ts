import type * as v from 'valibot';

/** The parts of valibot's schemas that say what they hold. */
interface Shape {
  readonly type: string;
  readonly entries?: Readonly<Record<string, Shape>>;
  readonly item?: Shape;
  readonly wrapped?: Shape;
  readonly options?: readonly unknown[];
  readonly literal?: unknown;
}

/** One line for each field of the JSON that a schema describes, and for each value of a fixed choice. */
export function describeSchema(schema: v.GenericSchema | Shape, path = ''): string[] {
  const { type, entries, item, wrapped, options, literal }: Shape = schema;
  if (entries) return Object.entries(entries).flatMap(([key, field]) => describeSchema(field, `${path}.${key}`));
  if (item) return describeSchema(item, `${path}[]`);
  if (wrapped) return describeSchema(wrapped, `${path}?`);
  if (type === 'picklist' || type === 'literal') {
    return (options ?? [literal]).map((value) => `${path} = ${JSON.stringify(value)}`);
  }
  return [`${path}: ${type}`];
}
