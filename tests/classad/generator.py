"""Random expressions for the differential test.

They stay clear of the deliberate differences in docs/classads.md, which test_differences.py covers.
"""

import random

INTEGERS = ["0", "1", "2", "3", "-1", "-2", "7", "10", "63", "100", "-100", "4096", "86399", "1700000000"]
HUGE = ["9223372036854775807", "-9223372036854775808", "4294967296"]
REALS = ["0.0", "-0.0", "1.0", "0.5", "-1.5", "2.5", "3.75", "1e3", ".25", "1.5E-3", "0.1", "1024.0"]
EXTREME = ["1e308", "-1e308", "5e-324", 'real("INF")', 'real("-INF")', 'real("NaN")']
STRINGS = [
    *[
        '""',
        '"a"',
        '"A"',
        '"abc"',
        '"aBd"',
        '"hello world"',
        '" 12 "',
        '"-3.5x"',
        '"1e2"',
        '"0x1F"',
        '"TRUE"',
    ],
    *['"false"', '"a@b@c"', '"slot1@host"', '"_"', r'"q\"\\\n\t"', '"été"', '"ÉTÉ"', r'"\101\x"', '"a" "b"'],
]
TIMES = [
    *[
        'absTime("2020-02-29T12:34:56Z")',
        'absTime("1999-12-31 23:59:59 -0500")',
        'absTime("20240701T080000+02:00")',
    ],
]
DURATIONS = ["relTime(93784)", "relTime(-330)", "relTime(7380)", "relTime(45)", "relTime(0)"]
OTHERS = ["true", "false", "TRUE", "undefined", "error"]
CONTAINERS = ["{}", "{1,2,3}", '{"a","B"}', "{1,2.5,undefined}", "{true,{1}}", "[]", "[p=1]"]

MY = """[
    Cpus = 4; Memory = 2048.5; Owner = "ann"; Flag = true; Nothing = undefined; Broken = error;
    Double = Cpus * 2; Wants = TARGET.Disk > Cpus; Loop = Loop + 1; Ping = TARGET.Pong; Far = Disk;
    Sizes = {1, 2, 4}; Inner = [Cpus = 1; Sum = Cpus + Double; Up = parent.Cpus; Out = TARGET.Disk];
    Need = Capability >= 7
]"""
TARGET = """[
    Cpus = 16; Disk = 1000; Arch = "X86_64"; Pong = TARGET.Ping; Mine = MY.Cpus; Yours = TARGET.Cpus;
    Back = Owner; Double = Cpus * 2; Gpus = {[Capability = 7.5; Id = "a"], [Capability = 6; Id = "b"]}
]"""
NAMES = [
    *[
        "Cpus",
        "memory",
        "OWNER",
        "Flag",
        "Nothing",
        "Broken",
        "Double",
        "Wants",
        "Loop",
        "Ping",
        "Far",
        "Sizes",
    ],
    *["Disk", "Arch", "Pong", "Mine", "Yours", "Back", "Missing", "'Cpus'"],
]
PATHS = [
    *["Inner.Cpus", "Inner.Sum", "Inner.Up", "Inner.Out", "Inner.Owner", "Inner.Disk", 'Inner["sum"]'],
    *["Sizes[1]", "TARGET.Gpus[0].Id", "Gpus[1].Capability", "[a = Cpus; b = a + 1].b", 'TARGET["Disk"]'],
]
PREFIXES = ["", "", "", "MY.", "TARGET.", "self.", "other.", "my.", "Target."]
OPERATORS = "|| && | ^ & == != =?= =!= is isnt < <= > >= + - * / %".split()  # noqa: SIM905

PATTERNS = [
    *[
        "a",
        "^a.c$",
        "(a)(b)",
        "b*",
        "[[:digit:]]+",
        r"(\\w+) (\\w+)",
        "(?i)ABC",
        r"\\d{1,2}",
        "l+|o",
        "(",
        "",
        ".",
    ],
    *[
        r"\\Qa.\\E",
        r"c\\z",
        r"\\bw",
        "(?<=a)b",
        "[^a-c]",
        "a b",
        "x{",
        r"(.)\\1",
        "^.{5}$",
        r"\\h",
        "(?<n>b)c",
        "$",
    ],
    *[r"\\x{61}", r"(l)\\g1", "[]a[]", "a++b", r"(?<n>l)\\k<n>", "*a", "a{e<=1}"],
]
KINDS = {
    "int": INTEGERS,
    "number": INTEGERS + REALS,
    "string": STRINGS,
    "scalar": INTEGERS + REALS + STRINGS + OTHERS,
    "any": INTEGERS + REALS + STRINGS + OTHERS + TIMES + DURATIONS + CONTAINERS,
    "time": [*TIMES, *DURATIONS, "1700000000", "86399"],
    "offset": ["0", "3600", "-18000", "19800.0", "relTime(7200)"],
    "base": ["0", "1", "2", "7", "10", *REALS],
    "exponent": ["0", "1", "2", "3", "10", "-1", "-2", *REALS[:-1]],
    "pattern": [f'"{pattern}"' for pattern in PATTERNS],
    "valid_pattern": [f'"{pattern}"' for pattern in PATTERNS if pattern not in ("(", "*a")],
    "solid_pattern": [f'"{pattern}"' for pattern in PATTERNS if pattern not in ("", "b*", "$")],
    "template": ['"x"', '""', r'"<\\0>"', r'"\\1-"', r'"\\9"', r'"\\n"'],
    "options": ['""', '"i"', '"I"', '"ms"', '"x"', '"f"', '"g"', '"fg"'],
    "delimiters": ['","', '";"', '" "', '""', '", ;"', '"a"'],
    "comparison": ['"<"', '"<="', '"=="', '"!="', '">"', '">="', '"is"', '"isnt"', '"=?="'],
    "layout": ['"%Y-%m-%d %H:%M:%S"', '"%a %b %j %%"', '"%c"', '""', '"%e %I%p %U %y"'],
    "version": ["1", "2", "2", "3"],
    "code": ['"1+2"', '"Cpus * TARGET.Cpus"', '"1+"', r'"\"a\""', '"Disk"', '"{1}"', "3", "true"],
    "attribute": ["Double", "Wants", "Owner", "Missing", "Cpus", "Memory", "Ping", "1"],
    "test": ["Need", "MY.Need", "Capability > 6", "(Id)", "(Disk)", "true", "Capability * Cpus"],
    "ads": ["TARGET.Gpus", "Gpus", "{[Capability = 9], undefined, 3}", "{}", "Missing", "Cpus"],
}
ALPHABETS = {
    "words": ["a", "b", "A", "cd", ",", ",", " ", ";", "\\t"],
    "numbers": ["1,", "2 ", "3.5,", "10;", "4", " ", "1,-2,", "x"],
    "release": ["0", "1", "9", "10", ".", ".", "a", "00"],
    "arguments": ["a", "b", " ", " ", "'", "''", '\\"', "\\t"],
    "environment": ["A=1", "B=", "b=x", "C='p q'", " ", " ", ";", ";", "|", "=", "'", "$$(X)"],
}

# Each word is the kind of an argument; those after | are optional.
SIGNATURES = {
    "isUndefined isError isString isInteger isReal isList isClassAd isBoolean isAbsTime isRelTime": "any",
    "int real string bool floor ceil ceiling round size toUpper toLower debug interval": "any",
    "splitUserName splitSlotName": "string",
    "member identicalMember": "scalar list",
    "sum avg min max": "list",
    "anyCompare allCompare": "comparison list scalar",
    "strcat": "| any any any",
    "join": "| string list any",
    "substr": "string int | int",
    "strcmp stricmp": "any any",
    "versioncmp versionLT versionLE versionEQ versionGE versionGT": "release release",
    "version_in_range": "release release release",
    "regexp": "pattern string | options",
    "regexpMember": "valid_pattern list | options",
    "regexps replace replaceAll": "solid_pattern string template | options",
    "pow": "base exponent",
    "quantize": "number steps",
    "ifThenElse": "scalar any any",
    "eval": "code",
    "unparse": "attribute",
    "unresolved": "attribute | solid_pattern",
    "evalInEachContext countMatches": "test ads",
    "absTime": "time | offset",
    "relTime splitTime getDays getHours getMinutes getSeconds": "time",
    "getYear getMonth getDayOfYear getDayOfMonth getDayOfWeek": "time",
    "formatTime": "time | layout",
    "split stringListSize": "words | delimiters",
    "stringListSum stringListAvg stringListMin stringListMax": "numbers | delimiters",
    "stringListMember stringListIMember": "string words | delimiters",
    "stringListSubsetMatch stringListISubsetMatch stringListsIntersect": "words words | delimiters",
    "stringList_regexpMember": "pattern words | delimiters options",
    "argsToList": "arguments | version",
    "listToArgs": "argument_list | version",
    "envV1ToV2": "environment",
    "mergeEnvironment": "| environment environment",
    "userHome": "string | string",
    "userMap": "string string | string any",
}
FUNCTIONS = {name: kinds for names, kinds in SIGNATURES.items() for name in names.split()}


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice

    def expression(self, depth=3):
        if depth == 0 or self.random.random() < 0.1:
            return self.atom()

        def part():
            return self.expression(depth - 1)

        match self.random.randrange(12):
            case 0:
                return f"{self.pick('-+!~')}({part()})"
            case 1:
                return f"({part()} ? {part()} : {part()})"
            case 2:
                return f"{self.atom()} ?: ({part()})"
            case 3:
                return f"({part()} {self.pick(['<<', '>>', '>>>'])} {self.pick(['1', '5', '63'])})"
            case 4:
                return f"{self.pick(CONTAINERS)}[{self.pick(INTEGERS + STRINGS + OTHERS)}]"
            case 5 | 6:
                return f"({part()})"
            case 7:
                return f"{self.pick('!~')}{part()}"
        return f"{part()} {self.pick(OPERATORS)} {part()}"

    def atom(self):
        match self.random.randrange(10):
            case 0 | 1:
                return self.pick(PREFIXES) + self.pick(NAMES)
            case 2:
                return self.pick(PATHS + HUGE + EXTREME)
            case 3:
                return self.pick(STRINGS + TIMES + CONTAINERS)
        return self.pick(INTEGERS + REALS + OTHERS)

    def call(self, name):
        required, _, optional = (part.split() for part in FUNCTIONS[name].partition("|"))
        kinds = required + optional[: self.random.randint(0, len(optional))]
        if self.random.random() < 0.03:
            kinds = [*required, *optional, "int"] if len(kinds) < 2 else kinds[:-1]
        wrong = ["undefined", "error", "true", "60.0", "{}"]
        arguments = [
            self.pick(wrong) if self.random.random() < 0.08 else self.argument(kind) for kind in kinds
        ]
        return f"{name}({', '.join(arguments)})"

    def argument(self, kind):
        if kind in ALPHABETS:
            return '"' + "".join(self.random.choices(ALPHABETS[kind], k=self.random.randrange(7))) + '"'
        if kind == "steps":
            return self.pick([self.argument("number"), self.list_of("number")])
        if kind == "list":
            return self.list_of(self.pick(["number", "string", "scalar"]))
        return self.list_of("arguments") if kind == "argument_list" else self.pick(KINDS[kind])

    def list_of(self, kind):
        return "{" + ", ".join(self.argument(kind) for _ in range(self.random.randrange(5))) + "}"
