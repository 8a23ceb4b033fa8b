from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ArrayType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ARRAY_TYPE_UNSPECIFIED: _ClassVar[ArrayType]
    ARRAY_TYPE_DOUBLE: _ClassVar[ArrayType]
    ARRAY_TYPE_INT32: _ClassVar[ArrayType]
    ARRAY_TYPE_BOOL: _ClassVar[ArrayType]
    ARRAY_TYPE_TEXT: _ClassVar[ArrayType]
ARRAY_TYPE_UNSPECIFIED: ArrayType
ARRAY_TYPE_DOUBLE: ArrayType
ARRAY_TYPE_INT32: ArrayType
ARRAY_TYPE_BOOL: ArrayType
ARRAY_TYPE_TEXT: ArrayType

class Matrix(_message.Message):
    __slots__ = ("rows", "columns", "row_names", "column_names", "values", "row_major")
    ROWS_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    ROW_NAMES_FIELD_NUMBER: _ClassVar[int]
    COLUMN_NAMES_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    ROW_MAJOR_FIELD_NUMBER: _ClassVar[int]
    rows: int
    columns: int
    row_names: _containers.RepeatedScalarFieldContainer[str]
    column_names: _containers.RepeatedScalarFieldContainer[str]
    values: _containers.RepeatedScalarFieldContainer[float]
    row_major: bool
    def __init__(self, rows: _Optional[int] = ..., columns: _Optional[int] = ..., row_names: _Optional[_Iterable[str]] = ..., column_names: _Optional[_Iterable[str]] = ..., values: _Optional[_Iterable[float]] = ..., row_major: bool = ...) -> None: ...

class Array(_message.Message):
    __slots__ = ("name", "type", "shape", "dims", "doubles", "ints", "bools", "texts", "row_major")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    DIMS_FIELD_NUMBER: _ClassVar[int]
    DOUBLES_FIELD_NUMBER: _ClassVar[int]
    INTS_FIELD_NUMBER: _ClassVar[int]
    BOOLS_FIELD_NUMBER: _ClassVar[int]
    TEXTS_FIELD_NUMBER: _ClassVar[int]
    ROW_MAJOR_FIELD_NUMBER: _ClassVar[int]
    name: str
    type: ArrayType
    shape: _containers.RepeatedScalarFieldContainer[int]
    dims: _containers.RepeatedScalarFieldContainer[str]
    doubles: _containers.RepeatedScalarFieldContainer[float]
    ints: _containers.RepeatedScalarFieldContainer[int]
    bools: _containers.RepeatedScalarFieldContainer[bool]
    texts: _containers.RepeatedScalarFieldContainer[str]
    row_major: bool
    def __init__(self, name: _Optional[str] = ..., type: _Optional[_Union[ArrayType, str]] = ..., shape: _Optional[_Iterable[int]] = ..., dims: _Optional[_Iterable[str]] = ..., doubles: _Optional[_Iterable[float]] = ..., ints: _Optional[_Iterable[int]] = ..., bools: _Optional[_Iterable[bool]] = ..., texts: _Optional[_Iterable[str]] = ..., row_major: bool = ...) -> None: ...

class Value(_message.Message):
    __slots__ = ("bool_value", "int_value", "double_value", "string_value", "list_value")
    BOOL_VALUE_FIELD_NUMBER: _ClassVar[int]
    INT_VALUE_FIELD_NUMBER: _ClassVar[int]
    DOUBLE_VALUE_FIELD_NUMBER: _ClassVar[int]
    STRING_VALUE_FIELD_NUMBER: _ClassVar[int]
    LIST_VALUE_FIELD_NUMBER: _ClassVar[int]
    bool_value: bool
    int_value: int
    double_value: float
    string_value: str
    list_value: ValueList
    def __init__(self, bool_value: bool = ..., int_value: _Optional[int] = ..., double_value: _Optional[float] = ..., string_value: _Optional[str] = ..., list_value: _Optional[_Union[ValueList, _Mapping]] = ...) -> None: ...

class ValueList(_message.Message):
    __slots__ = ("values",)
    VALUES_FIELD_NUMBER: _ClassVar[int]
    values: _containers.RepeatedCompositeFieldContainer[Value]
    def __init__(self, values: _Optional[_Iterable[_Union[Value, _Mapping]]] = ...) -> None: ...

class Names(_message.Message):
    __slots__ = ("names",)
    NAMES_FIELD_NUMBER: _ClassVar[int]
    names: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, names: _Optional[_Iterable[str]] = ...) -> None: ...

class Annotations(_message.Message):
    __slots__ = ("items", "terms", "names")
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    TERMS_FIELD_NUMBER: _ClassVar[int]
    NAMES_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedScalarFieldContainer[str]
    terms: _containers.RepeatedScalarFieldContainer[str]
    names: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, items: _Optional[_Iterable[str]] = ..., terms: _Optional[_Iterable[str]] = ..., names: _Optional[_Iterable[str]] = ...) -> None: ...

class Model(_message.Message):
    __slots__ = ("method", "format_version", "arrays", "digest")
    METHOD_FIELD_NUMBER: _ClassVar[int]
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    ARRAYS_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    method: str
    format_version: int
    arrays: _containers.RepeatedCompositeFieldContainer[Array]
    digest: str
    def __init__(self, method: _Optional[str] = ..., format_version: _Optional[int] = ..., arrays: _Optional[_Iterable[_Union[Array, _Mapping]]] = ..., digest: _Optional[str] = ...) -> None: ...

class Result(_message.Message):
    __slots__ = ("method", "options", "seed", "version", "notes", "values", "arrays", "names", "model", "plugin_version", "model_digest")
    class OptionsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Value
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Value, _Mapping]] = ...) -> None: ...
    class ValuesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Value
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Value, _Mapping]] = ...) -> None: ...
    class NamesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Names
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Names, _Mapping]] = ...) -> None: ...
    METHOD_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    ARRAYS_FIELD_NUMBER: _ClassVar[int]
    NAMES_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    PLUGIN_VERSION_FIELD_NUMBER: _ClassVar[int]
    MODEL_DIGEST_FIELD_NUMBER: _ClassVar[int]
    method: str
    options: _containers.MessageMap[str, Value]
    seed: int
    version: str
    notes: _containers.RepeatedScalarFieldContainer[str]
    values: _containers.MessageMap[str, Value]
    arrays: _containers.RepeatedCompositeFieldContainer[Array]
    names: _containers.MessageMap[str, Names]
    model: Model
    plugin_version: str
    model_digest: str
    def __init__(self, method: _Optional[str] = ..., options: _Optional[_Mapping[str, Value]] = ..., seed: _Optional[int] = ..., version: _Optional[str] = ..., notes: _Optional[_Iterable[str]] = ..., values: _Optional[_Mapping[str, Value]] = ..., arrays: _Optional[_Iterable[_Union[Array, _Mapping]]] = ..., names: _Optional[_Mapping[str, Names]] = ..., model: _Optional[_Union[Model, _Mapping]] = ..., plugin_version: _Optional[str] = ..., model_digest: _Optional[str] = ...) -> None: ...

class ImputeRequest(_message.Message):
    __slots__ = ("matrix", "method", "options", "seed", "at_random", "groups", "batches", "fields", "client", "scale")
    class OptionsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Value
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Value, _Mapping]] = ...) -> None: ...
    MATRIX_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    AT_RANDOM_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    BATCHES_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    matrix: Matrix
    method: str
    options: _containers.MessageMap[str, Value]
    seed: int
    at_random: Array
    groups: _containers.RepeatedScalarFieldContainer[str]
    batches: _containers.RepeatedScalarFieldContainer[str]
    fields: _containers.RepeatedScalarFieldContainer[str]
    client: str
    scale: str
    def __init__(self, matrix: _Optional[_Union[Matrix, _Mapping]] = ..., method: _Optional[str] = ..., options: _Optional[_Mapping[str, Value]] = ..., seed: _Optional[int] = ..., at_random: _Optional[_Union[Array, _Mapping]] = ..., groups: _Optional[_Iterable[str]] = ..., batches: _Optional[_Iterable[str]] = ..., fields: _Optional[_Iterable[str]] = ..., client: _Optional[str] = ..., scale: _Optional[str] = ...) -> None: ...

class ImputeResponse(_message.Message):
    __slots__ = ("result",)
    RESULT_FIELD_NUMBER: _ClassVar[int]
    result: Result
    def __init__(self, result: _Optional[_Union[Result, _Mapping]] = ...) -> None: ...

class RobustSVDRequest(_message.Message):
    __slots__ = ("matrix", "method", "options", "seed", "groups", "batches", "fields", "client", "scale")
    class OptionsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Value
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Value, _Mapping]] = ...) -> None: ...
    MATRIX_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    BATCHES_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    matrix: Matrix
    method: str
    options: _containers.MessageMap[str, Value]
    seed: int
    groups: _containers.RepeatedScalarFieldContainer[str]
    batches: _containers.RepeatedScalarFieldContainer[str]
    fields: _containers.RepeatedScalarFieldContainer[str]
    client: str
    scale: str
    def __init__(self, matrix: _Optional[_Union[Matrix, _Mapping]] = ..., method: _Optional[str] = ..., options: _Optional[_Mapping[str, Value]] = ..., seed: _Optional[int] = ..., groups: _Optional[_Iterable[str]] = ..., batches: _Optional[_Iterable[str]] = ..., fields: _Optional[_Iterable[str]] = ..., client: _Optional[str] = ..., scale: _Optional[str] = ...) -> None: ...

class RobustSVDResponse(_message.Message):
    __slots__ = ("result",)
    RESULT_FIELD_NUMBER: _ClassVar[int]
    result: Result
    def __init__(self, result: _Optional[_Union[Result, _Mapping]] = ...) -> None: ...

class ClusterRequest(_message.Message):
    __slots__ = ("matrix", "method", "options", "seed", "annotations", "groups", "batches", "fields", "client", "scale")
    class OptionsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Value
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Value, _Mapping]] = ...) -> None: ...
    MATRIX_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    ANNOTATIONS_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    BATCHES_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    matrix: Matrix
    method: str
    options: _containers.MessageMap[str, Value]
    seed: int
    annotations: Annotations
    groups: _containers.RepeatedScalarFieldContainer[str]
    batches: _containers.RepeatedScalarFieldContainer[str]
    fields: _containers.RepeatedScalarFieldContainer[str]
    client: str
    scale: str
    def __init__(self, matrix: _Optional[_Union[Matrix, _Mapping]] = ..., method: _Optional[str] = ..., options: _Optional[_Mapping[str, Value]] = ..., seed: _Optional[int] = ..., annotations: _Optional[_Union[Annotations, _Mapping]] = ..., groups: _Optional[_Iterable[str]] = ..., batches: _Optional[_Iterable[str]] = ..., fields: _Optional[_Iterable[str]] = ..., client: _Optional[str] = ..., scale: _Optional[str] = ...) -> None: ...

class ClusterResponse(_message.Message):
    __slots__ = ("result",)
    RESULT_FIELD_NUMBER: _ClassVar[int]
    result: Result
    def __init__(self, result: _Optional[_Union[Result, _Mapping]] = ...) -> None: ...

class MutualInformationRequest(_message.Message):
    __slots__ = ("matrix", "options", "seed", "fields", "client", "scale")
    class OptionsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Value
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Value, _Mapping]] = ...) -> None: ...
    MATRIX_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    matrix: Matrix
    options: _containers.MessageMap[str, Value]
    seed: int
    fields: _containers.RepeatedScalarFieldContainer[str]
    client: str
    scale: str
    def __init__(self, matrix: _Optional[_Union[Matrix, _Mapping]] = ..., options: _Optional[_Mapping[str, Value]] = ..., seed: _Optional[int] = ..., fields: _Optional[_Iterable[str]] = ..., client: _Optional[str] = ..., scale: _Optional[str] = ...) -> None: ...

class MutualInformationResponse(_message.Message):
    __slots__ = ("result",)
    RESULT_FIELD_NUMBER: _ClassVar[int]
    result: Result
    def __init__(self, result: _Optional[_Union[Result, _Mapping]] = ...) -> None: ...

class ApplyRequest(_message.Message):
    __slots__ = ("matrix", "method", "options", "seed", "at_random", "groups", "model", "batches", "fields", "client", "scale")
    class OptionsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Value
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Value, _Mapping]] = ...) -> None: ...
    MATRIX_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    AT_RANDOM_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    BATCHES_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    matrix: Matrix
    method: str
    options: _containers.MessageMap[str, Value]
    seed: int
    at_random: Array
    groups: _containers.RepeatedScalarFieldContainer[str]
    model: Model
    batches: _containers.RepeatedScalarFieldContainer[str]
    fields: _containers.RepeatedScalarFieldContainer[str]
    client: str
    scale: str
    def __init__(self, matrix: _Optional[_Union[Matrix, _Mapping]] = ..., method: _Optional[str] = ..., options: _Optional[_Mapping[str, Value]] = ..., seed: _Optional[int] = ..., at_random: _Optional[_Union[Array, _Mapping]] = ..., groups: _Optional[_Iterable[str]] = ..., model: _Optional[_Union[Model, _Mapping]] = ..., batches: _Optional[_Iterable[str]] = ..., fields: _Optional[_Iterable[str]] = ..., client: _Optional[str] = ..., scale: _Optional[str] = ...) -> None: ...

class ApplyResponse(_message.Message):
    __slots__ = ("result",)
    RESULT_FIELD_NUMBER: _ClassVar[int]
    result: Result
    def __init__(self, result: _Optional[_Union[Result, _Mapping]] = ...) -> None: ...

class RunToolRequest(_message.Message):
    __slots__ = ("matrix", "method", "options", "seed", "at_random", "groups", "annotations", "batches", "samples", "fields", "client", "scale")
    class OptionsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Value
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Value, _Mapping]] = ...) -> None: ...
    MATRIX_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    AT_RANDOM_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    ANNOTATIONS_FIELD_NUMBER: _ClassVar[int]
    BATCHES_FIELD_NUMBER: _ClassVar[int]
    SAMPLES_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    matrix: Matrix
    method: str
    options: _containers.MessageMap[str, Value]
    seed: int
    at_random: Array
    groups: _containers.RepeatedScalarFieldContainer[str]
    annotations: Annotations
    batches: _containers.RepeatedScalarFieldContainer[str]
    samples: _containers.RepeatedCompositeFieldContainer[Array]
    fields: _containers.RepeatedScalarFieldContainer[str]
    client: str
    scale: str
    def __init__(self, matrix: _Optional[_Union[Matrix, _Mapping]] = ..., method: _Optional[str] = ..., options: _Optional[_Mapping[str, Value]] = ..., seed: _Optional[int] = ..., at_random: _Optional[_Union[Array, _Mapping]] = ..., groups: _Optional[_Iterable[str]] = ..., annotations: _Optional[_Union[Annotations, _Mapping]] = ..., batches: _Optional[_Iterable[str]] = ..., samples: _Optional[_Iterable[_Union[Array, _Mapping]]] = ..., fields: _Optional[_Iterable[str]] = ..., client: _Optional[str] = ..., scale: _Optional[str] = ...) -> None: ...

class RunToolResponse(_message.Message):
    __slots__ = ("result",)
    RESULT_FIELD_NUMBER: _ClassVar[int]
    result: Result
    def __init__(self, result: _Optional[_Union[Result, _Mapping]] = ...) -> None: ...

class ListPluginsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Output(_message.Message):
    __slots__ = ("name", "dims", "type", "meaning")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DIMS_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    MEANING_FIELD_NUMBER: _ClassVar[int]
    name: str
    dims: _containers.RepeatedScalarFieldContainer[str]
    type: str
    meaning: str
    def __init__(self, name: _Optional[str] = ..., dims: _Optional[_Iterable[str]] = ..., type: _Optional[str] = ..., meaning: _Optional[str] = ...) -> None: ...

class PluginInfo(_message.Message):
    __slots__ = ("name", "task", "summary", "options_schema", "package", "problem", "outputs", "version")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_SCHEMA_FIELD_NUMBER: _ClassVar[int]
    PACKAGE_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    name: str
    task: str
    summary: str
    options_schema: str
    package: str
    problem: str
    outputs: _containers.RepeatedCompositeFieldContainer[Output]
    version: str
    def __init__(self, name: _Optional[str] = ..., task: _Optional[str] = ..., summary: _Optional[str] = ..., options_schema: _Optional[str] = ..., package: _Optional[str] = ..., problem: _Optional[str] = ..., outputs: _Optional[_Iterable[_Union[Output, _Mapping]]] = ..., version: _Optional[str] = ...) -> None: ...

class ListPluginsResponse(_message.Message):
    __slots__ = ("plugins", "tools", "version")
    PLUGINS_FIELD_NUMBER: _ClassVar[int]
    TOOLS_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    plugins: _containers.RepeatedCompositeFieldContainer[PluginInfo]
    tools: _containers.RepeatedCompositeFieldContainer[PluginInfo]
    version: str
    def __init__(self, plugins: _Optional[_Iterable[_Union[PluginInfo, _Mapping]]] = ..., tools: _Optional[_Iterable[_Union[PluginInfo, _Mapping]]] = ..., version: _Optional[str] = ...) -> None: ...

class RunHeader(_message.Message):
    __slots__ = ("impute", "robust_svd", "cluster", "apply", "tool", "accepts_row_major")
    IMPUTE_FIELD_NUMBER: _ClassVar[int]
    ROBUST_SVD_FIELD_NUMBER: _ClassVar[int]
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    APPLY_FIELD_NUMBER: _ClassVar[int]
    TOOL_FIELD_NUMBER: _ClassVar[int]
    ACCEPTS_ROW_MAJOR_FIELD_NUMBER: _ClassVar[int]
    impute: ImputeRequest
    robust_svd: RobustSVDRequest
    cluster: ClusterRequest
    apply: ApplyRequest
    tool: RunToolRequest
    accepts_row_major: bool
    def __init__(self, impute: _Optional[_Union[ImputeRequest, _Mapping]] = ..., robust_svd: _Optional[_Union[RobustSVDRequest, _Mapping]] = ..., cluster: _Optional[_Union[ClusterRequest, _Mapping]] = ..., apply: _Optional[_Union[ApplyRequest, _Mapping]] = ..., tool: _Optional[_Union[RunToolRequest, _Mapping]] = ..., accepts_row_major: bool = ...) -> None: ...

class RunRequest(_message.Message):
    __slots__ = ("header", "chunk")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    header: RunHeader
    chunk: bytes
    def __init__(self, header: _Optional[_Union[RunHeader, _Mapping]] = ..., chunk: _Optional[bytes] = ...) -> None: ...

class Progress(_message.Message):
    __slots__ = ("stage", "share")
    STAGE_FIELD_NUMBER: _ClassVar[int]
    SHARE_FIELD_NUMBER: _ClassVar[int]
    stage: str
    share: float
    def __init__(self, stage: _Optional[str] = ..., share: _Optional[float] = ...) -> None: ...

class RunResponse(_message.Message):
    __slots__ = ("progress", "result", "chunk")
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    progress: Progress
    result: Result
    chunk: bytes
    def __init__(self, progress: _Optional[_Union[Progress, _Mapping]] = ..., result: _Optional[_Union[Result, _Mapping]] = ..., chunk: _Optional[bytes] = ...) -> None: ...
