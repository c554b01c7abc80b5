from quickthorn.ipfix.player cimport ScriptPtr

cdef int write_script(ScriptPtr script) except? -1
