import { createRequire } from "node:module";
import type forge from "node-forge";

// The ASN.1 module alone loads in a fraction of the time of all of node-forge.
const asn1: typeof forge.asn1 = createRequire(import.meta.url)("node-forge/lib/asn1.js");
const { Class, Type } = asn1;

export type Der = forge.asn1.Asn1;

const primitive = (type: forge.asn1.Type, bytes: string): Der => asn1.create(Class.UNIVERSAL, type, false, bytes);

export const encode = (value: Der): Buffer => Buffer.from(asn1.toDer(value).getBytes(), "latin1");
export const decode = (bytes: Buffer): Der => asn1.fromDer(bytes.toString("latin1"));
export const itemsOf = (value: Der | undefined): Der[] => (Array.isArray(value?.value) ? value.value : []);
export const bytesOf = ({ value }: Der): Buffer => Buffer.from(value as string, "latin1");

export const sequence = (...items: Der[]): Der => asn1.create(Class.UNIVERSAL, Type.SEQUENCE, true, items);
export const set = (...items: Der[]): Der => asn1.create(Class.UNIVERSAL, Type.SET, true, items);
export const oid = (dotted: string): Der => primitive(Type.OID, asn1.oidToDer(dotted).getBytes());
export const integer = (bytes: Buffer): Der => primitive(Type.INTEGER, bytes.toString("latin1"));
export const octets = (bytes: Buffer): Der => primitive(Type.OCTETSTRING, bytes.toString("latin1"));
export const utf8 = (text: string): Der => primitive(Type.UTF8, Buffer.from(text).toString("latin1"));
export const NULL: Der = primitive(Type.NULL, "");
export const TRUE: Der = primitive(Type.BOOLEAN, "\xff");

export function bits(bytes: Buffer, unused = 0): Der {
  return primitive(Type.BITSTRING, String.fromCharCode(unused) + bytes.toString("latin1"));
}

/** RFC 5280, section 4.1.2.5: two digits of the year until 2049, and four after. */
export function time(epochMs: number): Der {
  const date = new Date(epochMs);
  return date.getUTCFullYear() < 2050
    ? primitive(Type.UTCTIME, asn1.dateToUtcTime(date))
    : primitive(Type.GENERALIZEDTIME, asn1.dateToGeneralizedTime(date));
}

export function explicit(tag: number, value: Der): Der {
  return asn1.create(Class.CONTEXT_SPECIFIC, tag, true, [value]);
}

export function implicit(tag: number, bytes: Buffer): Der {
  return asn1.create(Class.CONTEXT_SPECIFIC, tag, false, bytes.toString("latin1"));
}
