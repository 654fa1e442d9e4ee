"""The data layer for training speech models: from a raw corpus to training batches."""

from . import _native_keywords as _native_keywords
from . import streams as streams
from ._native import __version__ as __version__
from ._native.audio import AudioInfo as AudioInfo
from ._native.audio import audio_info as audio_info
from ._native.audio import encode_audio as encode_audio
from ._native.audio import read_audio as read_audio
from ._native.audio import write_audio as write_audio
from ._native.checking import stats as stats
from ._native.dsp import simd_level as simd_level
from ._native.manifest import Manifest as Manifest
from ._native.manifest import prepare as prepare
from ._native.ragged import Ragged as Ragged
from ._native.tokenizer import Tokenizer as Tokenizer
from .checking import check as check
from .dsp import Fbank as Fbank
from .dsp import Mfcc as Mfcc
from .dsp import resample as resample
from .errors import Error as Error
from .loader import Batch as Batch
from .loader import Loader as Loader
from .loader import TextBatch as TextBatch
from .loader import TextLoader as TextLoader
from .shards import pack as pack
